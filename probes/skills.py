"""Check: every `SKILL.md` starts with front matter that an agent can load."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator

from evoundo.probes.faults import DISK, Fault, Files

_FRONT_MATTER = re.compile(r"(\s*---[ \t]*\n)(?:(.*?)^(?:---|\.\.\.)[ \t]*$)?", re.DOTALL | re.MULTILINE)
_NAME_OPTIONAL = "--name-optional"
_MAY_START_EMPTY = "--may-start-empty"


def main(args: list[str], files: Files = DISK, old_files: Files | None = None) -> int:
    required = ("description",) if _NAME_OPTIONAL in args else ("name", "description")
    may_start_empty = _MAY_START_EMPTY in args
    args = [arg for arg in args if arg not in (_NAME_OPTIONAL, _MAY_START_EMPTY)]
    skills = [path for path in files.matching(args) if os.path.basename(path).lower() == "skill.md"]
    if may_start_empty:
        skills = [p for p in skills if files.text(p).strip() or files.is_link(p) or _had_text(p, old_files)]
    return files.report(
        [*files.unmatched(args), *(fault for path in skills for fault in _faults(path, files.text(path), required))]
    )


def _had_text(path: str, old_files: Files | None) -> bool:
    """Before the change. An empty page that had none is a skill that is yet to be written."""
    if old_files is None:
        if not (witness := os.environ.get("EVOUNDO_WITNESS")):
            return False
        old_files, path = DISK, os.path.join(witness, path)
    return old_files.is_file(path) and bool(old_files.text(path).strip())


def _faults(path: str, page: str, required: tuple[str, ...]) -> Iterator[Fault]:
    if not (match := _FRONT_MATTER.match(page)):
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
    for key in required:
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
    # A tab may indent, and in `[issue #1]` the `#` starts no comment.
    lines = [re.sub(r"^\s+", lambda margin: margin[0].replace("\t", " "), line) for line in text.split("\n")]
    lines = [(re.search(r""": \[[^"'\]]*#.*\]""", line) and _quoted(line)) or line for line in lines]
    while True:
        try:
            # The base loader keeps every scalar as text, so a skill may be named `2048` or `no`.
            return yaml.load("\n".join(lines), yaml.BaseLoader) or {}
        except yaml.MarkedYAMLError as error:
            line = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
            if not (quoted := _quoted(lines[line])):
                raise SyntaxError(str(error.problem), ("", line + 1, 0, "")) from None
            lines[line] = quoted
        except (yaml.YAMLError, RecursionError) as error:
            raise SyntaxError(str(error).partition("\n")[0]) from None


def _quoted(line: str) -> str | None:
    """Agents load a value that is no valid YAML as plain text. One with quotes at both ends is left as it is."""
    pair = re.fullmatch(r"""( *\w[\w.-]*:)[ \t]+(?!(["']).*\2\s*$)(.*\S)\s*""", line)
    return pair and f"{pair[1]} {json.dumps(pair[3])}"
