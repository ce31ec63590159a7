"""Writes a policy out again, with all that its presets gave it."""

from __future__ import annotations

import json
import re
from typing import Any

from evoundo.model.policy import FORMAT_VERSION, SECTIONS, Policy, keys_of
from evoundo.model.secrets import MASK, Secrets

_WIDTH = 120


def policy_data(policy: Policy) -> dict[str, Any]:
    """Laid out as the file is, but for the secrets under `[notify]`."""

    def table(record: Any) -> dict[str, Any]:
        return {key: getattr(record, key) for key in keys_of(type(record))}

    secrets = Secrets().learn_urls(policy.notify.urls)
    urls = tuple(url if re.fullmatch(r"\$\w+|\$\{\w+\}", url) else _scheme(url) + MASK for url in policy.notify.urls)
    return {
        "version": FORMAT_VERSION,
        "presets": policy.presets,
        **{name: table(getattr(policy, name)) for name in SECTIONS},
        "notify": table(policy.notify) | {"run": secrets.mask(policy.notify.run), "urls": urls},
        "probes": [*map(table, policy.probes)],
        "attach": [*map(table, policy.harness.attachments)],
        "memory": [*map(table, policy.memories)],
    }


def policy_toml(policy: Policy) -> str:
    """As an evoundo.toml it means the same. So it names its presets only in a comment."""
    data = policy_data(policy)
    source = f", with the preset {' and '.join(policy.presets)} written out" if policy.presets else ""
    lines = [f"# The policy in effect{source}.", assignment("version", FORMAT_VERSION)]
    for name in SECTIONS:
        lines += ["", f"[{name}]", *(assignment(key, value) for key, value in data[name].items())]
    for name in "probes", "attach", "memory":
        for table in data[name]:
            lines += ["", f"[[{name}]]", *(assignment(key, value) for key, value in table.items() if value)]
    return "\n".join(lines) + "\n"


def assignment(key: str, value: Any) -> str:
    """`key = value` in TOML. A long list gets a line for each item."""
    if not isinstance(value, tuple | list):
        return f"{key} = {_scalar(value)}"
    items = [*map(_scalar, value)]
    if len(line := f"{key} = [{', '.join(items)}]") <= _WIDTH:
        return line
    return "\n".join([f"{key} = [", *(f"    {item}," for item in items), "]"])


def _scalar(value: object) -> str:
    """JSON's spelling is TOML's too, except that JSON escapes a rare character as two halves."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in text)


def _scheme(url: str) -> str:
    return found[0] if (found := re.match(r"\w+://", url)) else ""
