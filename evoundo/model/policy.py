"""`evoundo.toml`: what is tracked, how hard a mutation is tested, and what the sandbox lets through."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import MISSING, Field, dataclass, field, fields, replace
from typing import Any, TypeVar

import tomli

from evoundo import presets
from evoundo.model.attachments import COMPANION_ENDINGS, Attachments
from evoundo.model.errors import InputError, unknown_name
from evoundo.model.text import decode

POLICY_FILE = "evoundo.toml"
FORMAT_VERSION = 1


@dataclass(frozen=True, slots=True)
class Location:
    """What only the live folder can say about the patterns. The policy of a log record has no such folder."""

    ignores_case: bool = False
    # For each pattern that reaches the harness from outside, as an absolute path does: its path from the top.
    inside: Mapping[str, str] = field(default_factory=dict)
    attachments: Attachments = field(default_factory=Attachments)
    root: str = ""  # the folder's full path, without links
    policy: str = ""  # the text of the policy in force, which the store keeps
    mirrors: str | None = None  # the folder for its mirror: None if it is to have none, empty if there is no place
    private: frozenset[str] = frozenset()  # the paths in a state at which EvoUndo's own folders lie


@dataclass(frozen=True, slots=True)
class Attachment:
    """A folder, file or server outside the harness that is a part of it. Its addresses start with `@` and its name."""

    name: str = ""
    path: str = ""
    only: tuple[str, ...] = ()  # globs for a folder, and keys or tables for a file or a server
    optional: bool = False  # where it overlaps the harness or another attachment, it is left out without an error
    if_harness: str = ""  # it counts only if the harness is this folder
    unless_guarded: str = ""  # it does not count while this folder is a harness, which then has it
    url: str = ""  # in place of `path`: the variable that holds a server's URL, with its `$`


@dataclass(frozen=True, slots=True)
class HarnessSettings:
    ignore: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()
    review: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    follow: tuple[str, ...] = ()  # what a guarded place in these files includes or runs is guarded as that place is
    json5: tuple[str, ...] = ()  # `.json` files whose agent reads JSON5
    nested: tuple[str, ...] = ()
    # These three are no keys of this section.
    location: Location = field(default_factory=Location, compare=False, repr=False)
    attachments: tuple[Attachment, ...] = field(default_factory=tuple)
    from_presets: frozenset[str] = field(default_factory=frozenset, compare=False, repr=False)  # patterns


@dataclass(frozen=True, slots=True)
class VerifySettings:
    states: int = 50
    reruns: int = field(default=12, metadata={"least": 0})
    timeout: float = 60


@dataclass(frozen=True, slots=True)
class SandboxSettings:
    backend: str = "auto"  # `sandbox/table.py` has the names, and checks this one
    image: str = "python:3.13-slim"
    allow_hosts: tuple[str, ...] = ()
    allow_writes: tuple[str, ...] = ()
    quiet_hosts: tuple[str, ...] = ()  # the agent calls these by itself: blocked and listed, but no escape
    quiet_writes: tuple[str, ...] = ()  # likewise, the paths outside that it writes by itself
    home_variable: str = ""  # the environment variable by which the agent finds the harness
    memory_mb: int = 4096
    processes: int = 512
    output_mb: int = 64
    write_mb: int = 4096


@dataclass(frozen=True, slots=True)
class NotifySettings:
    run: str = ""  # shell text, which gets one JSON object on stdin
    urls: tuple[str, ...] = field(default=(), repr=False)  # for Apprise; they hold secrets
    timeout: float = 30

    @property
    def has_targets(self) -> bool:
        return bool(self.run or self.urls)


@dataclass(frozen=True, slots=True)
class MirrorSettings:
    enabled: bool = True
    path: str = ""  # the folder to keep it in, in place of the user's state folder


@dataclass(frozen=True, slots=True)
class Probe:
    """Has either `run`, shell text, or `use`, the name of a ready-made probe that gets `args`."""

    name: str = ""
    role: str = field(default="check", metadata={"one of": ("check", "workload")})
    run: str = ""
    use: str = ""
    args: tuple[str, ...] = ()
    when: tuple[str, ...] = ()  # it runs only for a change to these paths or addresses; by default, for every change
    recall: str = ""  # for a workload: shell text that exits 0 if the agent can read back what the workload wrote
    exact: bool = False
    keep_score: bool = False  # the score that this check prints must not fall
    offline: bool = False  # a workload that reaches no host, is judged by its recall alone, and is left out if it fails
    grown: tuple[str, ...] = field(default_factory=tuple)  # no key: for `remember`, what the journal shows to grow

    @property
    def is_optional(self) -> bool:
        """Whether it is a workload that nobody wrote for this harness, so that its failure says nothing."""
        return self.offline or self.use == "remember"


@dataclass(frozen=True, slots=True)
class Memory:
    """The settings that decide where and how an agent writes, whose program is not in the harness."""

    name: str = ""
    settings: tuple[str, ...] = ()  # files, of which the first that has a key decides
    where: tuple[str, ...] = ()  # the first that applies: a path with `{/a/key}` in it, and perhaps ` if /a/key=value`
    holds: tuple[str, ...] = ()  # the names in that folder that are memory; by default, all of it
    how: tuple[str, ...] = ()  # `/a/key=default`, for each key that shapes the records
    agents: tuple[str, ...] = ()  # maps or lists of agents, each with a memory; `{key}` and `{id}` are the agent's own
    where_others: tuple[str, ...] = ()  # for each agent but the only one, or the one with `default = true`


@dataclass(frozen=True, slots=True)
class Policy:
    harness: HarnessSettings = HarnessSettings()
    verify: VerifySettings = VerifySettings()
    sandbox: SandboxSettings = SandboxSettings()
    probes: tuple[Probe, ...] = ()
    presets: tuple[str, ...] = field(default=(), compare=False, repr=False)  # what they hold is in the fields above
    notify: NotifySettings = NotifySettings()
    mirror: MirrorSettings = MirrorSettings()
    source: str = field(default="", compare=False, repr=False)  # the text that it was read from
    memories: tuple[Memory, ...] = ()


SECTIONS: dict[str, Any] = {
    "harness": HarnessSettings,
    "verify": VerifySettings,
    "sandbox": SandboxSettings,
    "mirror": MirrorSettings,
    "notify": NotifySettings,
}
_Section = TypeVar(
    "_Section",
    HarnessSettings,
    VerifySettings,
    SandboxSettings,
    NotifySettings,
    MirrorSettings,
    Probe,
    Attachment,
    Memory,
)


def parse_policy(source: str | bytes, *, attaching: bool = True) -> Policy:
    """Without `attaching`, as for a stranger's policy, no `[[attach]]`, `[notify]` or `[mirror]` is read."""
    text = decode(source, POLICY_FILE) if isinstance(source, bytes) else source.removeprefix("\ufeff")
    try:
        data = tomli.loads(re.sub(r"\r\n?", "\n", text))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{POLICY_FILE} is not valid TOML: {error}", "Correct it and try again.") from None
    if (version := data.pop("version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(
            f"{POLICY_FILE} has version={version!r}; this release reads version {FORMAT_VERSION}.", "Upgrade EvoUndo."
        )
    names = _preset_names(data.pop("preset", []))
    data = {name: value for name, value in data.items() if attaching or name not in ("notify", "mirror")}
    for name in data.keys() - {*SECTIONS, "probes", "attach", "memory"}:
        for section, kind in SECTIONS.items():
            if name in keys_of(kind):
                raise InputError(f"{POLICY_FILE} has {name!r} outside any section.", f"Put it under [{section}].")
        raise unknown_name(f"section in {POLICY_FILE}", name, [*SECTIONS, "probes", "attach", "memory", "preset"])
    sections = {name: _merged_section(name, data, names) for name in SECTIONS}
    probes = tuple(_probe(number, table) for number, table in _tables("probes", data, names))
    attached = _attachments(_tables("attach", data, names)) if attaching else ()
    given = frozenset(p for name in names for patterns in presets.read(name)["harness"].values() for p in patterns)
    sections["harness"] = replace(sections["harness"], attachments=attached, from_presets=given)
    memories = tuple(_memory(number, table) for number, table in _tables("memory", data, names))
    policy = Policy(**sections, probes=probes, presets=names, source=text, memories=memories)
    for name in policy.harness.nested:
        if not re.fullmatch(r"!.+|[^/*?\[#]+/?", name):
            raise InputError(f"{POLICY_FILE}: nested has {name!r}.", 'Write a plain name, or "!" and a pattern.')
    for host in policy.sandbox.allow_hosts:
        if not (match := re.fullmatch(r"(\[[\w:.]+\]|[\w.*-]+):(\d{1,5})", host)) or not 0 < int(match[2]) < 65536:
            raise InputError(f"{POLICY_FILE}: allow_hosts has {host!r}.", 'Write "host:port": "api.example.com:443".')
    return policy


def _preset_names(value: object) -> tuple[str, ...]:
    names: list[Any] = value if isinstance(value, list) else [value]
    for name in names:
        if not isinstance(name, str):
            raise InputError(f"{POLICY_FILE} has preset={value!r}.", "Expected a name in quotes, or a list of names.")
        if name not in presets.names():
            raise unknown_name(f"preset in {POLICY_FILE}:", name, presets.names())
    return tuple(dict.fromkeys(names))


def _merged_section(name: str, data: dict[str, Any], preset_names: tuple[str, ...]) -> Any:
    """The file's lists go on from those of its presets, and its other values replace theirs."""
    own = _section(SECTIONS[name], f"[{name}]", written := data.get(name, {}))
    values: dict[str, Any] = {}
    for preset in preset_names:
        for key, value in presets.read(preset).get(name, {}).items():
            # A pattern that two presets share counts once, or the second `*` would cancel the first one's exceptions.
            earlier = values.get(key, ())
            values[key] = (*earlier, *(v for v in value if v not in earlier)) if isinstance(value, list) else value
    for key in values.keys() & written.keys():
        value = getattr(own, key)
        if not isinstance(value, tuple):
            values[key] = value
        elif name == "harness":  # patterns, of which the last that matches wins
            values[key] += value
        else:
            values[key] = _without_switched_off(key, values[key], value)
    return replace(own, **values)


def _without_switched_off(key: str, preset: tuple[str, ...], own: tuple[str, ...]) -> tuple[str, ...]:
    for item in own:
        if item.startswith("!") and item[1:] not in preset:
            raise unknown_name(f"item of the preset's {key} to switch off:", item[1:], preset)
    return tuple(item for item in (*preset, *own) if not item.startswith("!") and f"!{item}" not in own)


def _tables(name: str, data: dict[str, Any], preset_names: tuple[str, ...]) -> list[tuple[int, object]]:
    """The presets' tables and then the file's, each with its number in the file.

    One that has the `name` of a preset's table changes the keys that it gives, or removes it with `off = true`.
    """
    if not isinstance(tables := data.get(name, []), list):
        raise InputError(f"{POLICY_FILE}: {name} must be a list of tables.", f"Start each one with [[{name}]].")
    given = {table["name"]: (0, table) for preset in preset_names for table in presets.read(preset).get(name, [])}
    known, own = list(given), []
    for number, table in enumerate(tables, 1):
        if not (preset_names and isinstance(table, dict)):
            own.append((number, table))
            continue
        if not isinstance(off := table.pop("off", False), bool):
            raise InputError(f"{POLICY_FILE}: [[{name}]] number {number} has off={off!r}.", "Expected true or false.")
        if off:
            if (label := str(table.get("name", table.get("use", "")))) not in known:
                raise unknown_name(f"name of the preset's [[{name}]] to switch off:", label, known)
            given.pop(label, None)
        elif (label := str(table.get("name"))) in given and not table.keys() & {"run", "use"}:
            given[label] = number, given[label][1] | table
        else:
            own.append((number, table))
    return [*given.values(), *own]


def _attachments(tables: list[tuple[int, object]]) -> tuple[Attachment, ...]:
    found: dict[str, Attachment] = {}
    for number, table in tables:
        where = f"[[attach]] number {number}"
        # These two errors quote no value, since it may hold a password.
        hint = 'Put the URL in an environment variable that the agent reads too, and write url = "$DATABASE_URL".'
        if isinstance(table, dict) and "://" in str(table.get("path")):
            raise InputError(f"{POLICY_FILE}: {where} has a URL as its path.", hint)
        if isinstance(table, dict) and "url" in table and not re.fullmatch(r"\$(\w+|\{\w+\})", str(table["url"])):
            message = f"{POLICY_FILE}: the url of {where} is not one variable, so no command could be led to a copy."
            raise InputError(message, hint)
        one = _section(Attachment, where, table)
        if not re.fullmatch(r"\w[\w.-]{0,63}", one.name) or one.name.endswith(COMPANION_ENDINGS):
            hint = f"Give it a name of letters, digits, `_`, `.` and `-`, that ends in none of {COMPANION_ENDINGS}."
            raise InputError(f"{POLICY_FILE}: {where} has name={one.name!r}.", hint)
        if one.name.casefold() in found:
            raise InputError(f"{POLICY_FILE}: two attachments have the name {one.name!r}.", "Rename one of them.")
        if bool(one.path.strip()) == bool(one.url):
            fault = "both a path and a url" if one.url else "no path"
            hint = 'Give it either path = "~/some/folder" or url = "$DATABASE_URL".'
            raise InputError(f"{POLICY_FILE}: the attachment {one.name!r} has {fault}.", hint)
        if not all(part.strip("!#/ ") for part in one.only):
            hint = "Name a part in each, or leave `only` out to attach all of it."
            raise InputError(f"{POLICY_FILE}: the attachment {one.name!r} has only={list(one.only)!r}.", hint)
        found[one.name.casefold()] = one
    return tuple(found.values())


def _probe(number: int, data: object) -> Probe:
    if isinstance(data, dict):
        data = {"name": data.get("use") or f"probe {number}", **data}
    probe = _section(Probe, f"[[probes]] number {number}", data)
    if bool(probe.run) == bool(probe.use):
        raise InputError(f"{POLICY_FILE}: probe {probe.name!r} needs either run or use.", "Give one of the two.")
    if probe.recall and probe.role != "workload":
        hint = 'Add role = "workload" to its table: `recall` reads back what a workload wrote.'
        raise InputError(f"{POLICY_FILE}: probe {probe.name!r} is a check, and has a recall.", hint)
    if probe.recall.isspace():
        hint = "Give a command that fails unless the agent finds what the workload wrote, or leave the key out."
        raise InputError(f"{POLICY_FILE}: probe {probe.name!r} has a blank recall.", hint)
    if probe.offline and not probe.recall:
        raise InputError(f"{POLICY_FILE}: probe {probe.name!r} is offline, and has no recall.", "Give it one.")
    return probe


def _memory(number: int, data: object) -> Memory:
    memory = _section(Memory, where := f"[[memory]] number {number}", data)
    if not (memory.settings and memory.where):
        hint = 'Write, for example, settings = ["config.yaml"] and where = ["{/memory/path}", "memory.md"].'
        raise InputError(f"{POLICY_FILE}: {where} needs both settings and where.", hint)
    return memory


def keys_of(kind: type[_Section]) -> dict[str, Field[Any]]:
    return {key.name: key for key in fields(kind) if key.default is not MISSING}


def _section(kind: type[_Section], where: str, data: object) -> _Section:
    if not isinstance(data, dict):
        raise InputError(f"{POLICY_FILE}: {where} must be a table.", f"Put its keys on the lines under {where}.")
    known = keys_of(kind)
    values: dict[str, Any] = {}
    for key, value in data.items():
        if key == "preset":
            raise InputError(f"{POLICY_FILE} has preset under {where}.", "Move it to the top, above every section.")
        if key not in known and key in keys_of(HarnessSettings):
            hint = "Move it under [harness]."
            if kind is Attachment:
                top = f"@{data.get('name', 'NAME')}"
                hint += f' Start each pattern with the attachment: {key} = ["{top}#TABLE_OR_KEY", "{top}/FILE"].'
            raise InputError(f"{POLICY_FILE} has {key} under {where}.", hint)
        if key not in known:
            raise unknown_name(f"key under {where} in {POLICY_FILE}:", key, known)
        if wanted := _expected(str(known[key].type), known[key].metadata, value):
            given = "…" if kind is NotifySettings and key != "timeout" else repr(value)  # it may hold a secret
            raise InputError(f"{POLICY_FILE}: {where} has {key}={given}.", f"Expected {wanted}.")
        values[key] = tuple(value) if isinstance(value, list) else value
    return kind(**values)


def _expected(annotation: str, rules: Mapping[str, Any], value: Any) -> str | None:
    """What the value should have been, or None if it is fine."""
    if choices := rules.get("one of"):
        return None if value in choices else f"one of {', '.join(choices)}"
    least = rules.get("least", 1)
    fits, wanted = {
        "str": (isinstance(value, str) and "\0" not in value, "text in quotes"),
        "bool": (isinstance(value, bool), "true or false"),
        "int": (type(value) is int and value >= least, f"a whole number, {least} or more"),
        "float": (type(value) in (int, float) and 0 < value < math.inf, "a number above 0"),
    }.get(annotation, (isinstance(value, list) and all(isinstance(item, str) for item in value), 'a list: ["a", "b"]'))
    return None if fits else wanted
