"""The words for single values, records, lists and strings."""

from __future__ import annotations

from contextlib import suppress

from evoundo.stranding.code import operations as ops
from evoundo.stranding.code import values
from evoundo.stranding.code.library.calls import ON_STRINGS, Passed, unusual
from evoundo.stranding.code.library.files import FileWords
from evoundo.stranding.code.values import (
    NONE,
    NOTHING,
    Closure,
    Fields,
    Items,
    Term,
    Value,
    either,
    frozen,
    is_a,
    known,
    options,
    string,
    text,
)


class DataWords(FileWords):
    last_seed: Term | None = None

    def same(self, call: Passed) -> Value:
        return call[0]

    def ignore(self, call: Passed) -> Value:
        return Term("ignored")

    def show(self, call: Passed) -> Value:
        if is_a(call.named.get("file"), "handle"):
            line = self.concat(Passed("", [call.named.get("sep", known(" ")), Items(call.given)], {}))
            return self.write(Passed("", [call.named["file"], line], {}))
        for term in map(frozen, call.given):
            ops.show(term)
        return NONE

    def clock(self, call: Passed) -> Value:
        return ops.applied("clock", call.given)

    def random(self, call: Passed) -> Value:
        return Term("seeded", (self.last_seed,)) if self.last_seed else Term("input", (), "random")

    def seed(self, call: Passed) -> Value:
        self.last_seed = frozen(call[0]) if call.given else None
        return NONE

    def shuffle(self, call: Passed) -> Value:
        generator = call[0] if call.given[1:] else self.random(call)
        ops.put(self.last(call), None, Term("shuffled", (frozen(generator),)), is_sure=False)
        return NONE

    def count(self, call: Passed) -> Value:
        term = frozen(call[0])
        return Term("count") if term.sources else Term("len", (term,))

    def number(self, call: Passed) -> Value:
        term = frozen(call[0])
        with suppress(ValueError, OverflowError):
            if string(term) is not None:
                return known(int(term.value) if term.value.strip().lstrip("-").isdecimal() else float(term.value), term)
        return call[0] if len(call.given) == 1 else self.foreign(call)

    def get(self, call: Passed) -> Value:
        whole, key, default = call[0], call[1], call.named.get("fallback", call.named.get("default", call[2]))
        if isinstance(whole, Fields) and whole.kind == "ini":
            whole, key, default = ops.item(whole, key), call[2], call.named.get("fallback", NOTHING)
        found = ops.item(whole, key)
        if is_a(found, "unset") or found is NOTHING:
            return default if default is not NOTHING and default != NONE else found
        if isinstance(found, Term) and found.name == "item":
            ops.applied("optional", [found])
        return found

    def get_number(self, call: Passed) -> Value:
        return self.number(Passed(call.name, [self.get(call)], {}))

    def get_boolean(self, call: Passed) -> Value:
        word = string(found := self.get(call))
        return found if word is None else known(word.lower() in ("1", "yes", "true", "on"), frozen(found))

    def set_default(self, call: Passed) -> Value:
        whole, key = call[0], frozen(call[1])
        if isinstance(whole, Fields):
            return whole.pairs.setdefault(key, call[2])
        ops.put(whole, key, call[2], is_sure=False)
        return Term("item", (frozen(whole), key))

    def record(self, call: Passed) -> Value:
        given = [one for one in call.given if not is_a(one, "library") and not isinstance(one, Closure)]
        return ops.merged(Fields({}), [*given, Fields({known(key): one for key, one in call.named.items()})])

    def merge(self, call: Passed) -> Value:
        if isinstance(call[0], Term) and not frozen(call[0]).sources:
            return self.foreign(call)
        named = Fields({known(key): one for key, one in call.named.items()})
        return ops.merged(call[0], [*call.given[1:], named], is_sure=self.caller.is_sure)

    def pairs(self, call: Passed) -> Value:
        if isinstance(whole := call[0], Fields) and all(key.name == "known" for key in whole.pairs):
            return Items([Items([key, value]) for key, value in whole.pairs.items()])
        return Items([Items([ops.each(whole), ops.each(self.values(call))])], is_open=True)

    def values(self, call: Passed) -> Value:
        if isinstance(whole := call[0], Fields):
            found = [Term("each", (frozen(one),)) if key is values.SPREAD else one for key, one in whole.pairs.items()]
            return Items(found, is_open=True)
        return Items([Term("each", (frozen(whole),), "value")], is_open=True)

    # Lists and strings

    def items(self, call: Passed) -> Value:
        return ops.spread((self.iterable(one), True) for one in call.given[:1])

    def first(self, call: Passed) -> Value:
        return ops.each(self.sort(call)) if len(call.given) == 1 or call.name == "next" else self.foreign(call)

    def add(self, call: Passed) -> Value:
        if isinstance(call[0], Term) and not frozen(call[0]).sources:
            return self.foreign(call)
        ops.put(call[0], None, call.rest(0)[-1], is_sure=self.caller.is_sure)
        return NONE

    def extend(self, call: Passed) -> Value:
        ops.put(call[0], None, ops.each(self.iterable(call[1])), is_sure=False)
        return NONE

    def numbered(self, call: Passed) -> Value:
        return Items([Items([Term("count"), ops.each(self.iterable(call[0]))])], is_open=True)

    def map(self, call: Passed) -> Value:
        whole = self.iterable(call[0])
        if isinstance(whole, Items) and not whole.is_open and len(whole.items) <= values.MAX_OPTIONS:
            return Items([self.caller.call(call[1], [one, known(at)], {}) for at, one in enumerate(whole.items[:])])
        extra: list[Value] = [Term("count")] if isinstance(call[1], Closure) else []
        return Items([self.caller.call(call[1], [ops.each(whole), *extra], {})], is_open=True)

    def filter(self, call: Passed) -> Value:
        one = ops.each(self.iterable(call[0]))
        for function in call.rest(1):
            if isinstance(function, Closure):
                result = self.caller.call(function, [one, one], {})
                if "sort" in call.name.lower():
                    ops.set_aside(result)
        return Items([one], is_open=True)

    sort = filter

    def reverse(self, call: Passed) -> Value:
        return ops.applied("reverse", [call[0]]) if isinstance(call[0], Term) else self.sort(call)

    def zip(self, call: Passed) -> Value:
        """Fixed names with the values at their positions."""
        if isinstance(names := call[0], Items) and not names.is_open and all(map(string, names.items)):
            return Items([Items([name, ops.item(call[1], known(at))]) for at, name in enumerate(names.items)])
        return self.foreign(call)

    def slice(self, call: Passed) -> Value:
        return ops.sliced(call[0], call.given[1:])

    def concat(self, call: Passed) -> Value:
        mark, whole = (call[0], call[1]) if ops.is_text(frozen(call[0])) else (call[1], call[0])
        if isinstance(whole, Items) and not whole.is_open:
            return text([part for one in whole.items for part in (mark, one)][1:])
        if isinstance(whole, Term):
            ops.applied("concat", [whole])
        return Term("concat", (frozen(ops.each(whole)), frozen(mark)))

    def format(self, call: Passed) -> Value:
        return ops.formatted(call[0], call.given[1:], call.named)

    def strip(self, call: Passed) -> Value:
        if string(call[0]) is None and not (string(call[1]) or "").strip():
            return call[0]
        return self.foreign(Passed(f".{call.name[1:]}" if call.name[1:] in ON_STRINGS else ".strip", call.given, {}))

    def lower(self, call: Passed) -> Value:
        return self.foreign(Passed(".lower", call.given, {}))

    def upper(self, call: Passed) -> Value:
        return self.foreign(Passed(".upper", call.given, {}))

    def replace(self, call: Passed) -> Value:
        is_path = len(call.given) == 2 and not call.named
        return self.move(call) if is_path else self.foreign(Passed(".replace", call.given, call.named))

    def recode(self, call: Passed) -> Value:
        """Between text and bytes."""
        if frozen(call[1]).is_given or frozen(call[1]).sources:
            return self.foreign(call)  # a model or a tokenizer
        radix = [one for one in call.given[1:2] if is_a(one, "known") and frozen(one).value in range(2, 37)]
        how = [*radix, *unusual(call.rest(1))]
        return ops.applied("recode", [call[0], *how]) if how else call[0]

    def flat_map(self, call: Passed) -> Value:
        found = options(ops.each(self.map(call)))
        return Items([either(ops.each(one) if isinstance(one, Items) else one for one in found)], is_open=True)

    def reduce(self, call: Passed) -> Value:
        return self.caller.call(call[1], [values.unsure(call[2]), ops.each(call[0]), Term("count")], {})

    def find(self, call: Passed) -> Value:
        return either([ops.each(self.filter(call)), NONE])

    def put(self, call: Passed) -> Value:
        if isinstance(call[0], Term) and not call[0].sources:
            return self.foreign(call)
        ops.put(call[0], call[1], call[2], is_sure=self.caller.is_sure)
        return call[0]

    def last(self, call: Passed) -> Value:
        return call[len(call.given) - 1]
