"""Finds the patterns of a policy that cannot match what their writer meant.

Each is a warning and no error, because a harness whose policy does not open cannot even be undone. A file or key that
is simply not there yet gets none.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice, takewhile
from operator import eq
from typing import NamedTuple

from evoundo.model import address
from evoundo.model.ignored_places import keys_of, place_patterns
from evoundo.model.patterns import GLOB, OF_A_PAGE, PlacePattern, Rule, RuleSet
from evoundo.model.policy import POLICY_FILE
from evoundo.model.scope import Scope
from evoundo.model.state import Dataset, File, Folder, State
from evoundo.model.suffixes import holds_settings
from evoundo.resources.files.lookup import LINE, KeyedFile, NotByKey, format_name

# `/checks/` is at the top of the harness. Only these folders show that a path starts at the top of the machine.
_ABSOLUTE = re.compile(r"/(?:home|Users|root|etc|usr|opt|srv|mnt|Volumes|(?:tmp|var|private)/[^/]+)/.")
_OUTSIDE = re.compile(r"(?:~[\w.-]*|\$\{?\w+\}?|%\w+%|[A-Za-z]:|/?\.\.)/")
_PLACE_AFTER_FILE = re.compile(r"(.+?\.\w+)(?:::?|[/. ])(.+)")
_SEVERAL = re.compile(r"\{[^}]*,[^}]*\}|\.\w+[,;] ?\S|/[,;] ?\S")
_REGEX = re.compile(r"^/?\^|^[^#]*\.\w+\$(?:#|$)|\.\*(?:\\\.|\$)|\.\+|\\[dw]\+|\([^)]*\|[^)]*\)")
_IS_REGEX = "looks like a regular expression, and is read as a glob"
_FILES_READ = 20  # of those that one glob names


class PatternFault(NamedTuple):
    problem: str  # completes a sentence about the pattern
    likely: str = ""


def policy_warnings(scope: Scope, state: State) -> list[str]:
    """For every pattern of the policy."""
    found = list(rule_warnings(scope, state, list(state), all_of_them=True))
    for key, patterns in (("ignore", scope.settings.ignore), ("secrets", scope.settings.secrets)):
        for written in own_patterns(patterns, scope):
            places = place_patterns([written]) if key == "ignore" else []
            fault = _of_ignored_place(places[0][1], state) if places else _of_plain_pattern(written, scope, state)
            if key == "ignore":
                fault = _near_a_dataset(Rule.parse(written, scope.settings.location), scope, state) or fault
            if fault:
                found.append(pattern_warning(key, written, fault))
    return found


def rule_warnings(scope: Scope, state: State, paths: Collection[str], *, all_of_them: bool = False) -> Iterator[str]:
    """For the patterns of `protect` and `review` that seem to mean one of these paths."""
    settings = scope.settings
    for key, patterns, rules in ("protect", settings.protect, scope.protect), ("review", settings.review, scope.review):
        for written in own_patterns(patterns, scope):
            rule = Rule.parse(written.removeprefix("!"), settings.location)
            if written.startswith("!"):
                fault = _of_exception(rule, rules)
            else:
                fault = _of_path(rule, rules, scope, state, paths) or _of_place(rule, rules, state, paths)
            meant = fault and (fault.likely or rule.path).partition("#")[0].strip("/")
            if fault and (all_of_them or (meant and any(address.covers(meant, path) for path in paths))):
                yield pattern_warning(key, written, fault)


def own_patterns(patterns: Iterable[str], scope: Scope) -> Iterator[str]:
    """A preset's pattern is no slip of the user's, though their files may have a name that is close to it."""
    return (pattern for pattern in patterns if pattern not in scope.settings.from_presets)


def _of_exception(rule: Rule, rules: RuleSet) -> PatternFault | None:
    if not rule.place or GLOB.search(rule.stem):
        return None
    if rules.cover(rule.stem):
        return PatternFault(
            f'makes no exception, since all of the file is guarded; guard "{rule.path}#/*" in its place'
        )
    is_prose = format_name(rule.stem) == "markdown" and not rule.place.startswith(("/", *OF_A_PAGE))
    if (is_prose or address.is_code(rule.stem)) and rules.inside(rule.stem):
        return PatternFault("makes no exception, since only keys and tables can have one")
    return None


def pattern_warning(key: str, written: str, fault: PatternFault) -> str:
    likely = f' Did you mean "{fault.likely}"?' if fault.likely else ""
    return f'"{written}" under `{key}` in {POLICY_FILE} {fault.problem}.{likely}'


def _of_ignored_place(rule: Rule, state: State) -> PatternFault | None:
    keys, inode = keys_of(rule.place), state.get(rule.stem)
    has_tables = isinstance(inode, Dataset) and inode.kind != "redis"
    if has_tables and keys[1:] and not (keys[1] == "*" and keys[2:]):
        reason = "matches nothing, since only a table can be ignored, or a column as in `table/*/column`"
        return PatternFault(reason, f"{rule.path}#{keys[0]}")
    if isinstance(inode, File) and not holds_settings(rule.stem):
        return PatternFault("matches nothing, since only keys of JSON, YAML, TOML and INI can be ignored", rule.path)
    if isinstance(inode, File) and "." in rule.place and not rule.place.startswith("/"):
        return PatternFault("is taken as one key", f"{rule.path}#/{rule.place.replace('.', '/')}")
    return _leads_outside(rule, state)


def _of_plain_pattern(written: str, scope: Scope, state: State) -> PatternFault | None:
    """`ignore` and `secrets` are taken as written: a guess would stop tracking files whose changes can be undone."""
    rule = Rule.parse(written.removeprefix("!"), scope.settings.location)
    if written.startswith("#") or written.strip("!/") in state:
        return None
    if rule.place and (rule.stem in state or rule.place.startswith("/") or "." in rule.stem):
        return PatternFault("matches nothing, since this list takes only whole files", rule.path)
    if fault := _as_regex(rule) or _leads_outside(rule, state):
        return fault
    if "#" in written or rule.path.lstrip("/") == written.removeprefix("!").removeprefix("./").lstrip("/").rstrip(" "):
        return None
    return PatternFault("matches nothing as it is spelled", "!" * written.startswith("!") + rule.path)


def _as_regex(rule: Rule) -> PatternFault | None:
    if not _REGEX.search(path := rule.written.partition("#")[0]):
        return None
    glob = re.sub(r"\.[*+]", "*", path.removeprefix("^").removesuffix("$")).replace("\\.", ".")
    return PatternFault(_IS_REGEX, "" if re.search(r"[\\(|+^]", glob) else address.join(glob, rule.place))


def _leads_outside(rule: Rule, state: State) -> PatternFault | None:
    names = rule.stem.split("/")
    if names[0] in state or not (_ABSOLUTE.match(rule.path) or _OUTSIDE.match(rule.path)):
        return None
    ends = ["/".join(names[start:]) for start in range(1, len(names))]
    likely = next((address.join(end, rule.place) for end in ends if end in state), "")
    return PatternFault("matches nothing, since it lies outside the harness", likely)


def _of_path(rule: Rule, rules: RuleSet, scope: Scope, state: State, paths: Collection[str]) -> PatternFault | None:
    stem, inode = rule.stem, state.get(rule.stem)
    if not stem:
        return PatternFault("names no file") if not rule.written.startswith("# ") else None  # else it is a comment
    if fault := _leads_outside(rule, state):
        return fault
    if isinstance(inode, File | Dataset) and rule.path.endswith("/") and not rule.place:
        return PatternFault("matches only a folder, and that is a file", rule.path.rstrip("/"))
    if inode or rule.written.lstrip("/") in state:
        return None
    if fault := _as_regex(rule):
        return fault
    if re.search(r"(?<!\\)\[[^\]]*$", rule.path):
        return PatternFault("matches nothing, since its `[` is never closed")
    if _SEVERAL.search(stem):
        return PatternFault("is taken as one name; give each pattern its own pair of quotes")
    if fault := _near_a_dataset(rule, scope, state):
        return fault
    if likely := _with_hash(stem, state):
        return PatternFault("matches nothing, since a place in a file follows a `#`", likely)
    if _is_ignored(rule, scope, state):
        return PatternFault("is ignored too, so `watch` and the hooks do not see what a command writes there")
    for path in () if GLOB.search(stem) else paths:
        if _seems_to_mean(rule, path, state) and not _has_own_rule(path, rule.place, rules, state):
            return PatternFault("matches nothing", address.join(path, rule.place) + "/" * rule.path.endswith("/"))
    return None


def _near_a_dataset(rule: Rule, scope: Scope, state: State) -> PatternFault | None:
    """For `@memory/notes`, `m.db:notes`, `memory#notes` and `@memroy#notes`."""
    stem, sign, tops = rule.stem, "!" * rule.is_exception, [one.top for one in scope.attachments.found]
    if stem in state or stem in tops:
        return None
    for cut in re.finditer(r"/|::?|^(@[^/:.]+)\.", stem):
        path = cut[1] or stem[: cut.start()]
        if isinstance(state.get(path), Dataset) or scope.attachments.server_at(path):
            likely = f"{sign}{path}#{stem[cut.end() :]}"
            return PatternFault("matches nothing, since a place in a database follows a `#`", likely)
    if (rule.place or stem.startswith("@")) and not GLOB.search(stem):
        for top in (top for top in tops if top == f"@{stem}" or (stem.startswith("@") and is_slip(stem, top))):
            return PatternFault("matches nothing", sign + address.join(top, rule.place))
    return None


def _with_hash(stem: str, state: State) -> str | None:
    """For `c.yaml:model` or `c.yaml/model`. After a dot it must be a real key, since `c.yaml.bak` is a file."""
    if not ((parts := _PLACE_AFTER_FILE.fullmatch(stem)) and isinstance(state.get(file := parts[1]), File)):
        return None
    return f"{file}#{parts[2]}" if stem[len(file)] != "." or _has_place(state, file, parts[2]) else None


def _is_ignored(rule: Rule, scope: Scope, state: State) -> bool:
    """A bare name also matches further down, where it may be tracked."""
    stem = rule.stem
    return rule in scope.ignored_rules and not GLOB.match(stem) and not any(path.endswith(f"/{stem}") for path in state)


def _has_own_rule(path: str, place: str, rules: RuleSet, state: State) -> bool:
    is_folder = isinstance(state.get(path), Folder)
    return rules.cover(path, is_folder) or any(rule.place == place for rule in rules.inside(path))


def _seems_to_mean(rule: Rule, path: str, state: State) -> bool:
    stem = rule.stem
    if rule.place and path.endswith(f"/{stem}"):
        return _has_place(state, path, rule.place)
    if abs(len(path) - len(stem)) > 1 or path not in state or stem.startswith(".") != path.startswith("."):
        return False
    if path.casefold().replace(".yml", ".yaml") == stem.casefold().replace(".yml", ".yaml"):
        return True
    # Lists that a program wrote, of names to keep free, are anchored. Their near misses are no slips.
    return not rule.path.startswith("/") and len(path) > 5 and is_slip(stem, path)


def _has_place(state: State, path: str, place: str) -> bool:
    with suppress(NotByKey):
        if isinstance(inode := state.get(path), File):
            return bool(KeyedFile(path, inode.content).values(place))
    return False


def _of_place(rule: Rule, rules: RuleSet, state: State, paths: Collection[str]) -> PatternFault | None:
    """A glob of files is in order if one of them has the place."""
    if rule.place in ("", "/*", *OF_A_PAGE) or LINE.fullmatch(rule.place):
        return None
    fault = None
    start = GLOB.split(rule.stem)[0].casefold()
    named = (path for path in paths if path.casefold().startswith(start) and rule in rules.inside(path))
    for path in islice(named, _FILES_READ):
        with suppress(NotByKey):
            if isinstance(inode := state.get(path), File):
                if not (file := KeyedFile(path, inode.content)).has_keys:
                    fault = fault or PatternFault(f"guards all of {path}, whose format has no keys", path)
                elif file.values(rule.place):
                    return None
                elif _REGEX.search(rule.place):
                    fault = fault or PatternFault(_IS_REGEX)
                elif (place := _likely_place(file, rule)) and not _is_guarded(file, place, rules.inside(path)):
                    fault = fault or PatternFault("matches nothing", f"{rule.path}#{place}")
    return fault


def _is_guarded(file: KeyedFile, place: str, rules: Iterable[Rule]) -> bool:
    return any(file.pattern(rule.place).covers(place) for rule in rules)


def _likely_place(file: KeyedFile, rule: Rule) -> str | None:
    """The real place that differs from the written one by a slip at one step, or by steps left out."""
    pattern = file.pattern(rule.place)
    met = [place for place, _ in file.walk(pattern) if place]
    # Up to this step the pattern fits some place, so it is a later one that is missing.
    reached = max((pattern.plain(place).count("/") for place in met if pattern.lies_in(place)), default=-1)
    for wanted in (spelling.split("/") for spelling in pattern.spellings):
        for place in met:
            names, top = pattern.plain(place).split("/"), "/" * place.startswith("/")
            step = next((i for i, pair in enumerate(zip(wanted, names, strict=False)) if not _fits(*pair)), None)
            if step is None or step <= reached:
                continue
            if is_slip(wanted[step], names[step]):
                return top + ("." if file.is_code else "/").join([*names[: step + 1], *wanted[step + 1 :]])
            if top and step and names[step] == "0" and not wanted[step].isdigit():  # a list's items have numbers
                return top + "/".join([*names[:step], "*"])
    last = pattern.spellings[0].rpartition("/")[2]
    places = [(place, node) for place, node in file.walk(PlacePattern("**/\0")) if place and node.key]
    nested = [place for place, node in places if node.verbatim and is_slip(last, re.split(r"[/.]", place)[-1])]
    # Keys of one name stand at many depths, so only the very name counts, and not in a list that a program wrote.
    if not (nested or rule.path.startswith("/")):
        ends = tuple(f"/{spelling}" for spelling in pattern.spellings)
        nested = [place for place, _ in places if pattern.plain(place).endswith(ends)]
        nested.sort(key=lambda place: place.count("/"))
    return next(iter(nested), None)


def _fits(wanted: str, name: str) -> bool:
    return wanted == name or bool(GLOB.search(wanted))


def is_slip(written: str, real: str) -> bool:
    """Whether the two differ only in case and punctuation, or by one slip of the finger. Numbers tell names apart."""
    one, other = (re.sub(r"^(?:def|class|function) |[\s_#()-]", "", name).casefold() for name in (written, real))
    typed, meant = one, other
    for _ in ("from the start", "from the end"):
        shared = len(list(takewhile(bool, map(eq, typed, meant))))
        typed, meant = typed[shared:][::-1], meant[shared:][::-1]
    is_near = max(len(typed), len(meant)) <= 1 or (len(typed) == 2 and typed == meant[::-1])
    return one == other or (is_near and max(len(one), len(other)) > 3 and not re.search(r"\d", typed + meant))
