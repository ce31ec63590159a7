"""What a statement of SQL writes to a table or reads from it, column by column."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from evoundo.stranding.code.operations import applied, item
from evoundo.stranding.code.places import ANY, spellings
from evoundo.stranding.code.values import INPUT, SPREAD, Access, Fields, Items, Term, Value, frozen, known, record
from evoundo.stranding.code.values import text as joined_text

_TOKEN = re.compile(rf"""--[^\n]*|/\*.*?\*/|('(?:[^']|'')*'|"[^"]*"|`[^`]*`|[:@$?]?[\w{ANY}]+|[<>!=]=|<>|\S)""", re.S)
# What Postgres and its drivers write otherwise: a placeholder, a named one, a cast and the usual schema.
_POSTGRES = re.compile(r"""('(?:[^']|'')*'|"[^"]*")|%(s)\b|%\((\w+)\)s|::\w+(?:\(\d+\))?|\bpublic\.""")
_CLAUSES = {"from", "where", "order", "group", "limit", "having", "values", "set", "on", "returning", "union"}
_KEYWORDS = {"and", "or", "not", "is", "null", "like", "glob", "match", "in", "between", "as", "distinct", "collate"}
_THRESHOLDS = {"<", ">", "<=", ">=", "between"}
_SEARCHES = {"=", "==", "!=", "<>", "is", "in", "like", "glob", "match", "instr"}
_CONSTRAINTS = {"primary", "unique", "foreign", "check", "constraint"}
Token = str | Term  # a term is a bound value or a literal


class Statements:
    def __init__(self, accesses: list[Access]) -> None:
        self.accesses = accesses
        self.columns: dict[str, dict[str, Term | None]] = {}  # of each table, with their defaults

    def run(self, path: Term, text: Term, bound: Value, guards: tuple[Term, ...]) -> Value:
        """The rows that it gives."""
        rows: list[Value] = []
        for spelling in spellings(text):
            for tokens in _split(list(_tokens(spelling, bound, text)), ";"):
                verb = tokens[0] if tokens else ""
                if verb in ("insert", "replace", "update"):
                    self._write(path, tokens, text, guards)
                if verb == "create" and "table" in tokens[:3]:
                    columns = [one for one in _split(_bracket(tokens), ",") if one and one[0] not in _CONSTRAINTS]
                    table = _after(tokens, "exists" if "exists" in tokens[:6] else "table")
                    self.columns[table] = {str(one[0]): _default(one) for one in columns}
                elif verb in ("select", "with"):
                    rows += self._read(path, tokens, text)
                elif "select" in tokens or "trigger" in tokens or ANY in str(verb):
                    self.accesses.append(Access("handed", path))
        return Items(rows, is_open=True)

    def _write(self, path: Term, tokens: list[Token], text: Term, guards: tuple[Term, ...]) -> None:
        clauses = _clauses(tokens)
        if tokens[0] == "update":
            table = str(clauses[""][-1])
            pairs = [(known(one[0]), _value(one[2:])) for one in _split(clauses.get("set", []), ",") if one]
        else:
            table = _after(tokens, "into")
            names = [str(one) for one in _bracket(clauses[""]) if one != ","] or [*self.columns.get(table, ())]
            values = [_value(one) for one in _split(_bracket(clauses.get("values", [])), ",")]
            pairs = [(known(names[at] if at < len(names) else at), value) for at, value in enumerate(values)]
            pairs += [
                (known(name), one) for name, one in self.columns.get(table, {}).items() if one and name not in names
            ]
        self.accesses.append(Access("write", path, known(table, text), (record(pairs),), guards))

    def _read(self, path: Term, tokens: list[Token], text: Term) -> Iterator[Value]:
        clauses = _clauses(tokens)
        for table in dict.fromkeys(
            str(tokens[at + 1]) for at, one in enumerate(tokens[:-1]) if one in ("from", "join")
        ):
            self.accesses.append(access := Access("read", path, known(table, text)))
            row = Term("read", source=access)
            for test in _split([*clauses.get("where", []), "and", *clauses.get("on", [])], "and", "or"):
                _value(test, row)
            if "(" in clauses.get("order", ()):  # it may be computed from an argument, as a distance is
                _value(["order", *clauses["order"][1:]], row)
            fields = Fields({}, "row")
            for column in _split(clauses[""][1:], ","):
                if column[-1:] != ["*"]:
                    name = known(str(column[-1]) if column and column[-1] != ")" else str(len(fields.pairs)))
                    fields.pairs[name] = _value(column[:-2] if "as" in column[-2:] else column, row)
                elif table in self.columns:
                    fields.pairs |= {known(name): Term("item", (row, known(name))) for name in self.columns[table]}
                    access.uses += map(frozen, fields.pairs.values())
                    fields.pairs[SPREAD] = row
                else:
                    yield row
            if fields.pairs:
                yield fields


def _tokens(sql: str, bound: Value, text: Term) -> Iterator[Token]:
    position, holes = 0, iter([part for part in text.parts if spellings(part) == [ANY]])
    sql = _POSTGRES.sub(lambda found: found[1] or ("?" if found[2] else f":{found[3]}" if found[3] else ""), sql)
    for token in filter(None, _TOKEN.findall(sql)):
        spliced = [next(holes, INPUT) for _ in range(token.count(ANY))]  # values that were put into the text itself
        if token[0] == "?":
            position = int(token[1:]) if token[1:].isdecimal() else position + 1
            yield frozen(item(bound, known(position - 1)))
        elif token[0] in ":@$" and token[1:]:
            by_name = bound.items[0] if isinstance(bound, Items) and bound.items else bound
            yield frozen(item(by_name, known(token if token in _keys(by_name) else token[1:])))
        elif token[0] == "'":
            pieces = [known(piece, text) for piece in token[1:-1].split(ANY)]
            parts = [one for pair in zip_longest(pieces, spliced) for one in pair if one and one.value != ""]
            yield joined_text(parts) if spliced else pieces[0]
        else:
            yield known(int(token), text) if token.isdecimal() and len(token) < 30 else token.strip('"`').lower()


def _default(column: list[Token]) -> Term | None:
    return _value(column[column.index("default") + 1 :]) if "default" in column else None


def _keys(value: Value) -> list[object]:
    return [key.value for key in value.pairs] if isinstance(value, Fields) else []


def _value(tokens: Sequence[Token], row: Term | None = None) -> Term:
    """An expression. With `row`, its names are columns of that."""
    parts, operators = [], []
    for token, following in zip(tokens, [*tokens[1:], ""], strict=False):
        if isinstance(token, Term):
            parts.append(token)
        elif row and token.isidentifier() and token not in _KEYWORDS and following not in ("(", "."):
            parts.append(frozen(item(row, known(token))))
        elif token not in ("(", ")", ".", ",", "distinct") and following != ".":
            operators.append(token)
    if not operators and len(parts) <= 1:
        return parts[0] if parts else INPUT
    signs = set(operators)
    name = "<" if signs & _THRESHOLDS else "sql" if signs & _SEARCHES else "+" if signs <= set("+-*/%") else "function"
    return applied(name, parts, " ".join(operators))


def _levels(tokens: Sequence[Token]) -> Iterator[tuple[Token, int]]:
    depth = 0
    for token in tokens:
        depth -= token == ")"
        yield token, depth
        depth += token == "("


def _split(tokens: Sequence[Token], *marks: str) -> list[list[Token]]:
    found: list[list[Token]] = [[]]
    for token, depth in _levels(tokens):
        if token in marks and not depth:
            found.append([])
        else:
            found[-1].append(token)
    return found


def _clauses(tokens: Sequence[Token]) -> dict[str, list[Token]]:
    found: dict[str, list[Token]] = {"": []}
    clause = found[""]
    for token, depth in _levels(tokens):
        if token in _CLAUSES and not depth:
            clause = found.setdefault(str(token), [])
        else:
            clause.append(token)
    return found


def _bracket(tokens: Sequence[Token]) -> list[Token]:
    """What the first pair of brackets holds."""
    levels = list(_levels(tokens))
    is_closed = ("(", 0) in levels and (")", 0) in levels
    return list(tokens[levels.index(("(", 0)) + 1 : levels.index((")", 0))]) if is_closed else []


def _after(tokens: Sequence[Token], word: str) -> str:
    return str(tokens[tokens.index(word) + 1]) if word in tokens[:-1] else ANY
