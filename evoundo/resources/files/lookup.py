"""What a program that loads a file finds at a place in it, also where the text takes that from elsewhere."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property

from evoundo.model import address
from evoundo.model.content import Content
from evoundo.model.patterns import GuardedKeys, PlacePattern
from evoundo.resources.files.formats.encoding import decode, printable
from evoundo.resources.files.formats.node import COMMENT, MAX_DEPTH, Malformed, Node, TooDeep, quote
from evoundo.resources.files.formats.syntax import MAX_SIZE, reader_of
from evoundo.resources.files.formats.table import FORMATS, format_of

LINE = re.compile(r"L([1-9]\d{0,8})")
_ANCHOR, _ALIAS = re.compile(r"&(\S+) "), re.compile(r"\*(\S+) ")
_MARKED_KEY = re.compile(r"(?:\?\s+)?[*&!]")
# How an entry starts whose key in code is the one that is spelled: none that is computed, escaped or spread.
_PLAIN_KEYS = {
    "python": re.compile(r"""(?:"[^"\\]*"|'[^'\\]*'|-?\d+|True|False|None)\s*:"""),
    "typescript": re.compile(r"""(?!["']?__proto__)(?:"[^"\\]*"|'[^'\\]*'|[\w$*\s]+)\s*(?:[:(<=]|$)"""),
}
# How a value of each format names another one.
_REFERENCES = {
    "yaml": _ALIAS,
    "markdown": _ALIAS,
    "env": re.compile(r"\$\{?(\w+)"),
    "ini": re.compile(r"(?:%\(|\$\{(?:[^}:]*:)?)([^)}]+)"),
}
# Wider than what the Markdown reader takes for front matter: all that any agent may. Claude Code needs no line of its
# own for the closing dashes.
_FRONT_MATTER = re.compile(r"\s*---[^\n]*\n(?:(.*?\n)??---[ \t\r]*$|(.*?)---|(.*))", re.DOTALL | re.MULTILINE)
_KEY_LINE = re.compile(r"""(?m)^[ \t]*(?:[{?]|["'][^\n]*["'][ \t]*:|[^\s:#]+[ \t]*:)""")
_MOST_BORROWED = 20_000  # places that aliases add: a few lines of them can make billions


class NotByKey(Exception):
    """The file cannot be read by key. The text completes a sentence that starts with "It"."""


class KeyedFile:
    """One version of a file. Raises NotByKey, and so do its methods. With `keys_only`, a page is its front matter."""

    def __init__(self, path: str, content: Content, *, keys_only: bool = False) -> None:
        if content.size > MAX_SIZE:
            raise NotByKey(f"is larger than {MAX_SIZE >> 20} MB")
        if not (documents := decode(content.read())):
            raise NotByKey("is not text")
        self._text = documents[0].text
        self._format = format_name(path)
        read = reader_of(path, self._text).read
        if keys_only and self._format == "markdown":
            self._text, read = front_matter(self._text), _read_front_matter
        if printable(self._text) != self._text:
            raise NotByKey("is in an unknown encoding")
        try:
            self._root = read(self._text)
        except TooDeep as error:
            raise NotByKey(str(error)) from None
        except Malformed as error:  # the parser's own words may quote a secret
            line = re.search(r"(?:^|\(at )(line \d+)", str(error))
            raise NotByKey(f"does not parse at {line[1]}" if line else "does not parse") from None
        # Equal for two versions that differ in layout and comments alone.
        self.meaning = self._root.value, documents[0].encoding or "utf-8", documents[0].bom
        self.has_keys = self._format not in ("text", "prompt")
        self._is_yaml = self._format in ("yaml", "markdown")  # front matter is YAML
        self.is_code = address.is_code(path)

    @property
    def shape(self) -> str:
        """What the file holds at its top, in words."""
        documents = [node for label, node in self._entries(self._root) if not label]
        top = documents[0] if documents else self._root
        if not re.sub(r"(?m)#.*|^---|^\.\.\.", "", self._text).strip():
            return "empty"
        return f"a {top.frame.kind}" if top.frame else "null" if top.value == "null" else "a single value"

    def pattern(self, written: str) -> PlacePattern:
        return PlacePattern(written, dots_nest=self.is_code, ignore_case=self._format == "ini")

    def values(self, written: str) -> dict[str, list[str]]:
        """For each outermost place that the pattern names: its values, then those that they refer to."""
        found: dict[str, list[str]] = defaultdict(list)
        if line := LINE.fullmatch(written):
            found[written] = self._text.split("\n")[int(line[1]) - 1 : int(line[1])]
        elif not self.has_keys:
            raise NotByKey("has a format with no keys")
        elif written.startswith("/") and self._has_unread_front_matter():
            raise NotByKey("has front matter that cannot be read")
        for place, node in self.walk(pattern := self.pattern(written)):
            if place and pattern.covers(place):
                # A line of prose stays the same line when its number changes.
                place = re.sub(r"(?:^|/)L\d+$", "", place) if node.verbatim and not line else place
                found[printable(place)] += [node.value, *self._referred_to(node)]
        return found

    def guarded(self, keys: GuardedKeys) -> tuple[dict[str, list[str]], set[str]]:
        """The values at the outermost guarded places, as in `values`, and the places of the lists above them."""
        found: dict[str, list[str]] = defaultdict(list)
        lists = set()
        for place, node in self.walk(keys):
            if node is self._root or not keys.may_lie_in(place):
                continue
            if (place and keys.covers(place)) or self._is_guarded_whole(place, self._resolved(node), keys):
                found[printable(place)] += [node.value, *self._referred_to(node)]
            elif node.value.startswith("["):
                lists.add(printable(place))
        return found, lists

    def strings_at(self, key: str) -> Iterator[tuple[str, str]]:
        """The strings of each entry with this key, at any depth, with the place of the map that has it."""
        pending = [("", self._root)]
        for place, node in pending:  # the list grows
            for label, child in self._entries(node):
                if child.key == key:
                    yield from ((place, one.string) for one in (child, *child.children) if one.string is not None)
                elif f"{quote(key)}: " in child.value:
                    pending.append((place + label, child))

    def overrides(self, written: str) -> dict[str, list[str]]:
        """For each container of code on the way to what the pattern names: its entries that may replace that."""
        pattern = self.pattern(written)
        plain_key = _PLAIN_KEYS["python" if self._format == "python" else "typescript"]
        walked = self.walk(pattern) if self.is_code else ()
        found: dict[str, list[str]] = defaultdict(list)
        for place, node in walked:
            if pattern.may_lie_in(place) and not (place and pattern.covers(place)):
                for inner, text in _overriding(place, node, pattern, plain_key):
                    found[printable(inner)].append(text)
        return found

    def walk(self, pattern: PlacePattern | GuardedKeys) -> Iterator[tuple[str, Node]]:
        """The entries of each container on the way to what the pattern names, in the file's order."""
        pending, borrowed = [("", self._root, 0, False)], 0
        while pending:
            place, node, depth, is_borrowed = pending.pop()
            if (borrowed := borrowed + is_borrowed) > _MOST_BORROWED or depth > 2 * MAX_DEPTH:
                raise NotByKey("has aliases that expand too far")
            yield place, node
            if (place and pattern.covers(place)) or not pattern.may_lie_in(place):
                continue
            if self._format == "json" and isinstance(pattern, GuardedKeys) and pattern.rules_out(place, node.value):
                continue
            own = [(place + label, child) for label, child in self._entries(self._resolved(node))]
            self._check_keys(own, pattern)
            lent = [(place + label, child) for label, child in self._inherited(place, node)]
            pending += [(inner, child, depth + 1, True) for inner, child in reversed(lent)]
            is_borrowed = is_borrowed or self._resolved(node) is not node
            pending += [(inner, child, depth + 1, is_borrowed) for inner, child in reversed(own)]

    def _is_guarded_whole(self, place: str, node: Node, keys: GuardedKeys) -> bool:
        """For a place that may hold harmless keys too: whether what stands there is guarded, and not its entries."""
        if place and not keys.guards(place):
            return False
        if node.frame and "!" in node.frame.mark:  # a tag
            return keys.guards(place)
        if node.frame or node.value == "null":
            return bool(place) and not any(self._entries(node)) and keys.guards_empty(place)
        if not place and self._format != "markdown" and not keys.guards(place):
            raise NotByKey("has a single value in place of keys")
        return keys.guards(place)

    def _has_unread_front_matter(self) -> bool:
        """Such as TOML, or YAML that is never closed. The reader takes it for prose."""
        is_prose = self._format == "markdown" and all(child.verbatim for child in self._root.children)
        return is_prose and self._text.lstrip().startswith(("---", "+++"))

    def _entries(self, node: Node) -> Iterator[tuple[str, Node]]:
        for child in node.children:
            if child.label is None or child.group == COMMENT:
                continue
            yield child.label, child
            if self._format == "yaml" and node is self._root and child.label:
                yield "", child  # one of several documents, which a program may lay over each other
            if self._format == "python" and child.label.startswith(("import ", "from ")):
                yield from ((name.key, child) for name in child.children if name.key)

    def _check_keys(self, entries: list[tuple[str, Node]], pattern: PlacePattern | GuardedKeys) -> None:
        """Programs disagree on what these mean."""
        keyed = [(place, node) for place, node in entries if node.key and not node.verbatim]
        for place, times in Counter(pattern.plain(place) for place, _ in keyed).items():
            if times > 1 and (pattern.covers(place) or pattern.may_lie_in(place)):
                raise NotByKey(f"defines {printable(place)} more than once")
        if self._is_yaml and any(_MARKED_KEY.match(node.head) for _, node in keyed):
            raise NotByKey("has a key with an anchor, an alias or a tag")

    def _inherited(self, place: str, node: Node) -> Iterator[tuple[str, Node]]:
        """The entries that YAML's `<<` or INI's DEFAULT section add to a map."""
        node = self._resolved(node)
        taken, seen, pending = {child.key for child in node.children}, {node}, self._merged_into(node)
        if self._format == "ini" and place:
            pending = [section for section in self._root.children if section.key == "DEFAULT" and node.frame]
        while pending:
            if (source := self._resolved(pending.pop(0))) not in seen:
                seen.add(source)
                yield from ((label, child) for label, child in self._entries(source) if child.key not in taken)
                taken.update(child.key for child in source.children)
                pending[:0] = self._merged_into(source)

    def _merged_into(self, node: Node) -> list[Node]:
        merges = [self._resolved(child) for child in node.children if self._is_yaml and child.key == "<<"]
        return [
            source
            for merge in merges
            for source in (merge.children if merge.frame and merge.frame.kind == "list" else [merge])
        ]

    def _resolved(self, node: Node) -> Node:
        alias = self._is_yaml and not node.verbatim and _ALIAS.fullmatch(node.value)
        return self._defined_as(alias[1])[0] if alias else node

    def _referred_to(self, node: Node) -> Iterator[str]:
        reference, seen, pending = _REFERENCES.get(self._format), set(), [node]
        while reference and pending and not node.verbatim:
            for name in reference.findall(pending.pop().value):
                if name not in seen:
                    seen.add(name)
                    pending += (targets := self._defined_as(name))
                    yield from (target.value for target in targets)

    def _defined_as(self, name: str) -> list[Node]:
        nodes = self._definitions.get(name.lower() if self._format == "ini" else name, [])
        if self._is_yaml and len(nodes) != 1 and f"&{name}" in self._text:
            raise NotByKey(f"sets the anchor &{name} more than once, or on a key")
        return nodes

    @cached_property
    def _definitions(self) -> dict[str, list[Node]]:
        """What a reference can name: anchors in YAML, and keys elsewhere."""
        found, pending = defaultdict(list), [self._root]
        while pending:
            node = pending.pop()
            anchor = _ANCHOR.match(node.value)
            if name := (anchor and anchor[1]) if self._is_yaml else node.key:
                found[name].append(node)
            pending += [child for child in node.children if not child.verbatim]
        return found


def format_name(path: str) -> str:
    return next(name for name, row in FORMATS.items() if row is format_of(path))


def front_matter(page: str) -> str:
    """It starts with blank lines, so that a fault has the number of its line in the page."""
    if page.lstrip().startswith("+++"):
        raise NotByKey("has front matter that cannot be read")
    if not ((found := _FRONT_MATTER.match(page)) and found.lastindex and _KEY_LINE.search(found[found.lastindex])):
        return ""  # none, or prose under a rule
    return "\n" * page.count("\n", 0, found.start(found.lastindex)) + found[found.lastindex] + "\n"


def _read_front_matter(text: str) -> Node:
    if not text:
        return Node("", "", "{}")
    from evoundo.resources.files.formats.yaml.front_matter import read_front_matter

    return read_front_matter(text)


def _overriding(place: str, node: Node, pattern: PlacePattern, plain_key: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    """The last entry of a key wins, so a spread before it is harmless. In a list, only one before it shifts it."""
    entries = [(place + child.label, child) for child in node.children if child.label and child.group != COMMENT]
    wanted = [i for i, (inner, _) in enumerate(entries) if pattern.covers(inner) or pattern.lies_in(inner)]
    is_literal = bool(node.frame and node.frame.flow)
    if is_literal and not node.body.startswith("{"):
        earlier = entries[: wanted[-1] + 1] if wanted else entries
        yield from ((place, child.text) for _, child in earlier if child.text.startswith(("...", "*")))
        return
    seen = set()
    for inner, child in entries[wanted[0] if wanted else 0 :]:
        if inner in seen and pattern.lies_in(inner):
            yield inner, child.text
        elif is_literal and not plain_key.match(child.text):
            yield place, child.text
        seen.add(inner)
