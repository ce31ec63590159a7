"""Check: every `SKILL.md` starts with front matter that an agent can load."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from evoundo.probes.faults import Fault, files, read, report, unmatched

_FRONT_MATTER = re.compile(r"(\s*---[ \t]*\n)(?:(.*?)^(?:---|\.\.\.)[ \t]*$)?", re.DOTALL | re.MULTILINE)
_REQUIRED = ("name", "description")


def main(args: list[str]) -> int:
    skills = [path for path in files(args) if os.path.basename(path).lower() == "skill.md"]
    return report([*unmatched(args), *(fault for path in skills for fault in _faults(path))])


def _faults(path: str) -> Iterator[Fault]:
    if not (match := _FRONT_MATTER.match(read(path))):
        yield f"{path}:1", "has no front matter: start with a line `---`, then name and description, then `---`"
        return
    first = match[1].count("\n")
    if match[2] is None:
        yield f"{path}:{first}", "the front matter is never closed by a line `---`"
        return
    try:
        fields = _fields(match[2])
    except SyntaxError as error:
        yield f"{path}:{first + (error.lineno or 1)}", f"the front matter is not valid YAML: {error.msg}"
        return
    if not isinstance(fields, dict):
        yield f"{path}:{first + 1}", "the front matter must be lines of `key: value`, with name and description"
        return
    for key in _REQUIRED:
        value = fields.get(key)
        if not isinstance(value, str) or not value.strip():
            yield f"{path}#/{key}", "must be text" if value and not isinstance(value, str) else "is missing or empty"


def _fields(text: str) -> object:
    try:
        import yaml
    except ImportError:
        print("not checked: YAML syntax, because this Python has no PyYAML")
        pairs = re.findall(r"""(?m)^["']?([\w-]+)["']?[ \t]*:(.*(?:\n+[ \t]+.*)*)""", text)
        return {key: value.strip().strip("\"'|>-") for key, value in pairs}
    try:
        # The base loader keeps every scalar as text, so a skill may be named `2048` or `no`.
        return yaml.load(text, yaml.BaseLoader) or {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise SyntaxError(f"{error.problem} (quote a value that holds `: `)", ("", line, 0, "")) from None
    except (yaml.YAMLError, RecursionError) as error:
        raise SyntaxError(str(error).partition("\n")[0]) from None
