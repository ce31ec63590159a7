"""Operators, look-ups and edits on values. What cannot be computed becomes a term, and a use of the data in it."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from string import Formatter
from typing import Any

from evoundo.stranding.code.budget import spend
from evoundo.stranding.code.values import (
    INPUT,
    NONE,
    NOTHING,
    SPREAD,
    Choice,
    Fields,
    Items,
    Term,
    Value,
    either,
    frozen,
    inside,
    is_a,
    known,
    options,
    record,
    string,
    text,
    truth,
)

ROOT = "/\1"  # the harness, wherever it lies
_COMPUTED: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda part, whole: part in whole,
}
_TESTS = ("==", "!=", "<", "<=", ">", ">=", "in")


def applied(name: str, values: Iterable[Value], detail: object = None) -> Term:
    term = Term(name, tuple(map(frozen, values)), detail)
    spend(len(term.sources) // 4)
    for source in term.sources:
        source.uses.append(term)
    return term


def show(output: Term) -> None:
    for source in output.sources:
        source.shown.append(output)


def set_aside(result: Value) -> None:
    """Notes that the tests and sums of data and constants in this value find no record."""
    for term in inside([frozen(result)]):
        if term.name in _COMPUTED and all(part.sources or part.name == "known" for part in term.parts):
            for source in term.sources:
                source.asides.append(term)


def table(pairs: Iterable[tuple[Term, Term]]) -> Term:
    """Which constant stands for which."""
    return Term("table", (), tuple(sorted(((key.value, value.value) for key, value in pairs), key=repr)))


def operate(name: str, values: Sequence[Value]) -> Value:
    if name == "text":
        return text(values)
    if name == "not" and len(values) == 1:
        answer = truth(values[0])
        return Term("not", (frozen(values[0]),)) if answer is None else known(not answer, frozen(values[0]))
    if name == "-" and len(values) == 1:
        values = [known(0), *values]
    if name == "slice" and values:
        return sliced(values[0], values[1:])
    if name == "|" and any(isinstance(value, Fields) for value in values):
        return merged(Fields({}), values)
    return _binary(name, *values) if name in _COMPUTED and len(values) == 2 else applied(name, values)


def _binary(name: str, left: Value, right: Value) -> Value:
    if name in _TESTS:
        left, right = (NONE if side is NOTHING else side for side in (left, right))
    one, other = frozen(left), frozen(right)
    if name == "%" and (form := string(left)) is not None:
        fields = re.sub(
            r"%\((\w+)\)s|%[sdi]|%([-\d.]*[a-z])", lambda m: f"{{{m[1] or ''}:{m[2] or ''}}}", _braced(form)
        )
        named = {str(key.value): value for key, value in right.pairs.items()} if isinstance(right, Fields) else {}
        return formatted(known(fields, one), right.items if isinstance(right, Items) else [right], named)
    if name == "/" and (is_text(one) or is_text(other)):
        return joined([left, right])
    if name == "+" and (is_text(one) or is_text(other)):
        return text([left, right])
    if name == "+" and (isinstance(left, Items) or isinstance(right, Items)):
        return spread([(left, True), (right, True)])
    if name == "/" and one.name == "*" and one.parts[1:] == (other,):
        return one.parts[0]  # it was only rounded
    if one.name == other.name == "known" and not (name == "*" and (is_text(one) or is_text(other))):
        with suppress(TypeError, ArithmeticError):
            return known(_COMPUTED[name](one.value, other.value), one, other)
    if (
        name in ("==", "!=")
        and NONE in (one, other)
        and not isinstance(left if other == NONE else right, Term | Choice)
    ):
        return known(name == "!=")
    if name == "in" and one.name == "known" and other.name in ("list", "record"):
        members = [part.parts[0] for part in other.parts] if other.name == "record" else other.parts
        if members and all(member.name == "known" for member in members):
            return known(one in members, one)
    return applied("==" if name == "!=" else name, [one, other])


def is_text(term: Term) -> bool:
    if term.name in ("either", "unsure"):
        return any(map(is_text, term.parts))
    return term.name in ("text", "listed") or string(term) is not None


def _braced(form: str) -> str:
    return form.replace("{", "{{").replace("}", "}}")


def formatted(form: Value, arguments: Sequence[Value], named: Mapping[str, Value]) -> Value:
    """Fills in the braces of a format string."""
    parts: list[Value] = []
    following = iter(arguments)
    with suppress(ValueError, LookupError):
        for literal, name, style, _ in Formatter().parse(string(form) or "{"):
            parts.append(known(literal, frozen(form)))
            if name is not None:
                value = arguments[int(name)] if name.isdigit() else named[name] if name else next(following, INPUT)
                parts.append(Term("format", (frozen(value), known(style))) if style else value)
        return text(parts)
    return text([form, *arguments, *named.values()])


def joined(values: Sequence[Value]) -> Term:
    parts: list[Value] = []
    for term in map(frozen, values):
        start = string(term.parts[0] if term.name == "text" else term) or ""
        parts = [term] if not parts or start.startswith(ROOT) else [*parts, known("/"), term]
    return text(parts)


def sliced(whole: Value, bounds: Sequence[Value]) -> Value:
    terms = [frozen(bound) for bound in bounds]
    numbers = [term.value for term in terms if term.name == "known" and isinstance(term.value, int | None)]
    if len(numbers) == len(terms) and 0 < len(terms) <= 3 and numbers[2:] != [0]:
        span = slice(*[*numbers, None][:3])
        if (letters := string(whole)) is not None:
            return known(letters[span], frozen(whole), *terms)
        if isinstance(whole, Items) and not whole.is_open:
            return Items(whole.items[span])
    skips = bool(terms) and isinstance(terms[0].value, int) and terms[0].value > 0
    is_list = any(isinstance(one, Items) for one in options(whole))
    if is_list or (frozen(whole).sources and not skips and terms[2:] in ([], [NONE])):
        return whole  # a limit on how much is shown or kept
    return applied("slice", [whole, *terms])


def item(whole: Value, key: Value) -> Value:
    """The field, attribute or position `key`."""
    name = frozen(key)
    if isinstance(whole, Choice):
        return either(item(one, name) for one in whole.options)
    if isinstance(whole, Fields):
        if whole.kind == "row" and isinstance(name.value, int):
            return item(Items([*whole.pairs.values()]), name)
        if name.name == "known" and name in whole.pairs:
            return whole.pairs[name]
        if name.name != "known" or any(other.sources for other in whole.pairs):
            applied("==", [Items([*whole.pairs]), name])
        pairs = [(other, frozen(value)) for other, value in whole.pairs.items() if is_a(value, "known")]
        if name.name != "known" and 1 < len(pairs) == len(whole.pairs) and whole.kind == "record":
            return either([*whole.pairs.values(), table(pairs)])
        return either(
            item(value, name) if other is SPREAD else value
            for other, value in whole.pairs.items()
            if name.name != "known" or other.name != "known"
        )
    if isinstance(whole, Items):
        if string(name) is not None:
            return Term("count") if name.value == "length" else item(each(whole), name)
        if isinstance(name.value, int) and not whole.is_open:
            return whole.items[name.value] if -len(whole.items) <= name.value < len(whole.items) else NOTHING
        if name.sources and not whole.is_open and all(string(one) for one in whole.items):
            applied("item", [table((known(at), frozen(one)) for at, one in enumerate(whole.items)), name])
        return each(whole)
    if is_a(whole, "environment"):
        return Term("unset", (name,))
    if whole is NOTHING or whole == NONE:
        return NOTHING
    return _setting_in(frozen(whole), name) or applied("item", [whole, name])


def _setting_in(term: Term, key: Term) -> Term | None:
    """A call that we do not know, such as a schema's, is taken to keep the settings that it is given."""
    records = [one for one in (term, *term.parts) if one.name == "record" and one.origins and not term.sources]
    return next((pair.parts[1] for one in records for pair in one.parts if pair.parts[0] == key), None)


def each(whole: Value) -> Value:
    """What a loop over it gets."""
    if isinstance(whole, Choice):
        return either(map(each, whole.options))
    if isinstance(whole, Items):
        return either(whole.items)
    if isinstance(whole, Fields):
        return either(whole.pairs.values() if whole.kind == "row" else whole.pairs)
    term = frozen(whole)
    return NOTHING if term is NOTHING or term == NONE else Term("each", (term,))


def spread(parts: Iterable[tuple[Value, bool]]) -> Items:
    """A list of these values. Those marked True are unpacked."""
    whole = Items([])
    for value, is_unpacked in parts:
        if is_unpacked and isinstance(value, Items) and not value.is_open and len(value.items) < 100:
            whole.items += value.items
        else:
            whole.items.append(each(value) if is_unpacked else value)
            whole.is_open |= is_unpacked
    return whole


def merged(target: Value, others: Iterable[Value], *, is_sure: bool = True) -> Value:
    for other in others:
        for one in options(other):
            if isinstance(one, Items):
                pairs = [(frozen(item(pair, known(0))), item(pair, known(1))) for pair in one.items]
            else:
                pairs = list(one.pairs.items()) if isinstance(one, Fields) else [(SPREAD, one)]
            for key, value in pairs:
                if key is not SPREAD or value not in (NOTHING, NONE):
                    put(target, key, value, is_sure=is_sure and one is other)
    return target


def put(whole: Value, key: Value | None, value: Value, *, is_sure: bool) -> None:
    """Sets a key, or with None adds an item."""
    for one in options(whole):
        if isinstance(one, Fields) and key is not None:
            name = frozen(key)
            old = one.pairs.get(name, NOTHING)
            # The caller may not always do this, and a setting that is lost would hide a place.
            hides = string(old) is not None and not is_a(value, "known")
            one.pairs[name] = value if is_sure and name.name == "known" and not hides else either([old, value])
        elif isinstance(one, Items):
            one.items.append(value if key is None else Term("put", (frozen(key), frozen(value))))
            one.is_open |= not is_sure or key is not None
        elif isinstance(one, Term) and one.sources:
            edit = Term("many", (frozen(value),)) if key is None else record([(frozen(key), frozen(value))])
            while one.name in ("item", "each", "parse"):
                if one.name != "parse":
                    edit = record([(one.parts[1], edit)]) if one.name == "item" else Term("many", (edit,))
                one = one.parts[0]
            for source in one.sources:
                source.edits.append(edit if one.name == "read" else Term("list", (one, edit)))
