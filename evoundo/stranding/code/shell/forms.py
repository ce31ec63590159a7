"""The pieces of the small tree from which a shell's words and commands are put together."""

from __future__ import annotations

from collections.abc import Sequence

from evoundo.stranding.code.tree import Call, Expression, Function, Index, ListOf, Literal, Name, Op, Return

# A name with a space is no script's own.
EMPTY, FOLDER, IT = Literal(""), Name("the folder"), Name("the given value")
Words = Sequence[Expression]


def word(name: str, *arguments: Expression) -> Call:
    return Call(Name(f"${name}"), arguments)


def read(path: Expression) -> Call:
    return word("read", word("resolve", FOLDER, path))


def write(path: Expression, data: Expression) -> Call:
    return word("write", word("resolve", FOLDER, path), data)


def joined(parts: Words, mark: str = "") -> Expression:
    pieces: list[Expression] = []
    for part in (piece for each in parts for piece in (Literal(mark), each)):
        part = word("concat", Literal(" "), part.parts[0]) if isinstance(part, Op) and part.name == "spread" else part
        if pieces and isinstance(part, Literal) and isinstance(pieces[-1], Literal):
            pieces[-1] = Literal(plain(pieces[-1]) + plain(part))
        elif part != EMPTY:
            pieces.append(part)
    if mark and pieces:
        pieces[0] = Literal(plain(pieces[0]).removeprefix(mark))
    return Op("text", tuple(pieces)) if len(pieces) > 1 else pieces[0] if pieces else EMPTY


def pieces_of(value: Expression) -> Words:
    return value.parts if isinstance(value, Op) and value.name == "text" else (value,)


def plain(value: Expression) -> str:
    """The text of a word, as far as it starts with no expansion."""
    first = pieces_of(value)[0]
    return str(first.value) if isinstance(first, Literal) else ""


def after(effects: Words, value: Expression) -> Expression:
    return Index(ListOf((*effects, value)), Literal(-1))


def given(value: Expression, result: Expression) -> Expression:
    """The result, in which `IT` is that value."""
    return Call(Function("", ((IT, None),), (Return(result),)), (value,))
