"""What the usual commands read, write and print. A stream is one value, without its last line feed."""

from __future__ import annotations

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass
from zlib import crc32

from evoundo.stranding.code.shell.forms import (
    EMPTY,
    FOLDER,
    IT,
    Words,
    after,
    given,
    joined,
    pieces_of,
    plain,
    read,
    word,
    write,
)
from evoundo.stranding.code.shell.jq import lower_filter
from evoundo.stranding.code.tree import Call, Expression, Index, Literal, Name, Op


@dataclass(frozen=True, slots=True)
class _Filter:
    """A command that reads the files that it is given, or else its input."""

    valued: str = ""  # the options that take a value
    script: str = ""  # if the first operand is no file: the options that give it in another way


_GREP = _Filter("-e -f -m -A -B -C --include --exclude", "-e -f")
_AWK = _Filter("-F -v -f", "-f")
_ENDS = _Filter("-n -c")
_FILTERS = {
    "grep": _GREP,
    "egrep": _GREP,
    "fgrep": _GREP,
    "rg": _GREP,
    "awk": _AWK,
    "gawk": _AWK,
    "mawk": _AWK,
    "head": _ENDS,
    "tail": _ENDS,
    "sed": _Filter("-e -f", "-e -f"),
    "cut": _Filter("-d -f -c -b"),
    "sort": _Filter("-k -t -o"),
    "base64": _Filter("-w"),
    "paste": _Filter("-d"),
    "column": _Filter("-s"),
    "jq": _Filter("--indent -f", "-f"),
    "yq": _Filter("-o", "--from-file"),
    "iconv": _Filter("-f -t"),
    **dict.fromkeys(("cat", "tac", "uniq", "shuf", "nl", "rev", "gzip", "gunzip", "zcat"), _Filter()),
    **dict.fromkeys(("md5sum", "sha1sum", "sha256sum", "shasum", "cksum", "xxd"), _Filter()),
}
_CHOOSE_LINES = {"cat", "tac", "head", "tail", "sort", "uniq", "shuf"}
_JQ_PAIRS = ("--arg", "--argjson", "--slurpfile", "--rawfile")
_SWITCHES = tuple(map(Literal, ("-d", "--decode", "-c", "-w", "-w0", "0")))  # they differ between writer and reader
_ASK_A_MODEL = {"claude", "codex", "gemini", "llm", "ollama", "curl"}
_SILENT = {"mkdir", "rm", "touch", "chmod", "sleep", "set", "trap", "umask", "flock", "unset", "true", "false", ":"}
_WORDS = {"dirname": "parent", "basename": "name", "date": "clock", "uuidgen": "random"}
_SED_SYNTAX = re.compile(r"^s?/|/[gpdIi]*$|/|\\[()1-9]")
_AWK_FIELD = re.compile(r'\$([1-9]\d?)(?:\s*+(==|[-+*/])\s*+(\w++|"[^"]*+"))?')
_CONSTANT = re.compile(r'"([^"]*+)"|/([^/ ][^/]*+)/|(?<![$\w])(\d++)')
_FIELD = re.compile(r"(%%|%[-+ #\d.]*[a-zA-Z])")


def output_of(name: str, words: Words, stdin: Expression) -> Expression:
    operands = [each for each in words if not plain(each).startswith("-")]
    match name:
        case "echo":
            flags = [each for each in words[:1] if plain(each) in ("-e", "-n", "-ne", "-en")]
            line = joined(words[len(flags) :], " ")
            return _without_escapes(line) if flags else line
        case "printf" if words:
            return _printf(*words[plain(words[0]) == "--" :] or [EMPTY])
        case _ if name in _FILTERS:
            return _filtered(name, words, stdin)
        case _ if name in _WORDS:
            return word(_WORDS[name], *operands)
        case _ if name in _SILENT:
            return after([word("ignore", *words)], EMPTY)
        case "wc" | "stat" | "du":  # a size can be had of any file
            return word("random", stdin)
        case "pwd":
            return word("resolve", FOLDER, Literal("."))
        case "realpath" | "readlink" if operands:
            return operands[0]
        case "tr" if (
            len(words) == 2
            and plain(words[0]) == "-d"
            and re.fullmatch(r"""(\\[nr]|\[:space:\]|[ "'])+""", plain(words[1]))
        ):
            return word("strip", stdin, Literal(" \n\r\t" + "\"'" * bool({"'", '"'} & set(plain(words[1])))))
        case "tr" if "".join(map(plain, words)) in ("A-Za-z", "[:upper:][:lower:]"):
            return word("lower", stdin)
        case "tee":
            return given(stdin, after([write(each, IT) for each in operands], IT))
        case "mv" | "cp" if len(operands) == 2:
            return after([word("move", *(word("resolve", FOLDER, each) for each in operands))], EMPTY)
        case "ls" if operands:
            return operands[0] if _is_glob(operands[0]) else word("first", word("list", operands[0]))
        case "find" if words:
            found = word("first", word("walk", words[0], _value_of("-name", words) or Literal("*")))
            return (
                output_of(plain(run), [*_after_option("-exec", words)[1:-2], found], EMPTY)
                if (run := _value_of("-exec", words))
                else found
            )
        case "xargs" if operands:
            return output_of(plain(operands[0]), [*words[words.index(operands[0]) + 1 :], stdin], EMPTY)
        case "sqlite3":
            database, *statements = _options(words, "-separator -cmd -newline -nullvalue -init")[1] or [EMPTY]
            return word(
                "sql",
                word("database", word("resolve", FOLDER, database)),
                joined(statements, ";") if statements else stdin,
            )
        case "openssl":
            keys = [read(key) for key in map(_key_file, words, [EMPTY, *words]) if key]
            source, target = _value_of("-in", words), _value_of("-out", words)
            rest = [each for each in words if each not in (source, target)]
            result = Op("openssl", (read(source) if source else stdin, *rest, *keys))
            return after([write(target, result)], EMPTY) if target else result
        case _ if name in _ASK_A_MODEL and "embed" not in repr(words).lower():
            name = "prompt"  # by which the library knows that the answer is free text
    return Call(Name(f"{name}()"), (stdin, *words))


def _filtered(name: str, words: Words, stdin: Expression) -> Expression:
    options, files = _options(words, _FILTERS[name].valued)
    flags = list(map(plain, options))
    script = _FILTERS[name].script.split()
    if script and files and not set(script) & set(flags):
        options.append(files.pop(0))
    if _FILTERS[name] is _GREP and (name == "rg" or any(re.match(r"-[a-zA-Z]*[rR]", flag) for flag in flags)):
        files += [word("first", word("walk", each)) for each in files]
    data = joined([read(each) for each in files]) if files else stdin
    if name in _CHOOSE_LINES:
        return data
    if name in ("jq", "yq") and options and (result := _jq(options)):
        return given(data if "-R" in flags else word("parse", data), result)
    if name == "cut" and (column := re.search(r"-([fcb])(\d{1,4})(?:-(\d{1,4}))?", "".join(flags))):
        if column[1] == "f":
            return _column(data, _separator("-d", options) or Literal("\t"), column[2])
        return word("slice", data, Literal(int(column[2]) - 1), Literal(int(column[3]) if column[3] else None))
    if not script:
        codec = "gzip" if name in ("zcat", "gunzip") else name
        return Op(codec, (data, *(each for each in options if each not in _SWITCHES)))
    result = word("setting", IT, joined(options, " "), Literal(_FILTERS[name] is _GREP), _searched(name, options))
    if name == "sed" and any(flag.startswith(("-i", "--in-place")) for flag in flags):
        result = after([write(each, result) for each in files], EMPTY)
    return given(data, result)


def _searched(name: str, options: Words) -> Op:
    """What a script looks for in `IT`. Its own syntax is only in the name, since it says nothing of the data."""
    *start, script = [each for each in options if not re.fullmatch(r"-[-a-zA-Z]+", plain(each))] or [EMPTY]
    text = " ".join(map(plain, pieces_of(script)))
    sought = [script]
    if name == "sed":
        sought = [Literal(_SED_SYNTAX.sub(" ", plain(e))) if plain(e) else e for e in pieces_of(script)]
    elif _FILTERS[name] is not _GREP:
        sought = [each for each in pieces_of(script) if not plain(each)]
        sought += [Literal("".join(found)) for found in _CONSTANT.findall(text)]
    if _FILTERS[name] is _AWK:
        mark = _separator("-F", options) or Literal(" ")
        for number, sign, other in _AWK_FIELD.findall(text):
            named = (_from(len(other) + 1, each) for each in start if plain(each).startswith(f"{other}="))
            operands = _column(IT, mark, number), next(named, Literal(other.strip('"')))
            sought.append(Op(sign if sign == "==" else f"$(({sign}))", operands) if sign else operands[0])
    kind = "replace" if name == "sed" and text.startswith("s") and Literal("-n") not in options else "search"
    if _FILTERS[name] is _GREP or (
        text.endswith("/d") if name == "sed" else _FILTERS[name] is _AWK and "{" not in text
    ):
        kind = "search for lines"  # which are kept as they are
    return Op(f".{kind} {crc32(text.encode(errors='replace'))}", (IT, *start, *sought))


def _separator(option: str, options: Words) -> Expression | None:
    attached = (_from(2, each) for each in options if plain(each).startswith(option))
    mark = _value_of(option, options) or next(attached, None)
    return Literal("\t") if mark == Literal("\\t") else mark


def _from(start: int, value: Expression) -> Expression:
    """A word without its first characters."""
    return joined([Literal(plain(value)[start:]), *pieces_of(value)[1:]])


def _column(data: Expression, mark: Expression, number: str) -> Expression:
    return Index(word("split", data, mark), Literal(int(number) - 1))


def _jq(options: Words) -> Expression | None:
    *start, script = options
    variables = {
        plain(name): value
        if plain(flag) == "--arg"
        else word("parse", value if plain(flag) == "--argjson" else read(value))
        for flag, name, value in zip(start, start[1:], start[2:], strict=False)
        if plain(flag) in _JQ_PAIRS
    }
    # What the shell puts into the filter is taken as one more variable.
    parts = pieces_of(script)
    text = ""
    for at, part in enumerate(parts):
        variables[name := f"_{at}"] = part
        is_quoted = text.count('"') % 2
        spelling = f"\\(${name})" if is_quoted else f"[${name}]" if text.endswith(".") else f"${name}"
        text += plain(part) if isinstance(part, Literal) else spelling
    result = lower_filter(text, variables)
    is_raw = any(re.match(r"-[a-z]*[rj]|--raw-output", plain(each)) for each in start) or re.fullmatch(
        r"(\.\w+)+", text
    )
    return result if is_raw or result is None else word("dump", result)


def _options(words: Words, valued: str) -> tuple[list[Expression], list[Expression]]:
    """The options with their values, and the operands."""
    options: list[Expression] = []
    operands: list[Expression] = []
    owed = 0
    for at, each in enumerate(words):
        flag = plain(each) if isinstance(each, Literal) else plain(each)[:1]
        if flag == "--" and not owed:
            return options, [*operands, *words[at + 1 :]]
        (options if owed or flag.startswith("-") else operands).append(each)
        owed = owed - 1 if owed else 2 if flag in _JQ_PAIRS else flag in valued.split()
    return options, operands


def _printf(form: Expression, *values: Expression) -> Expression:
    if not isinstance(form, Literal):
        return joined([_without_escapes(form), *values])
    following, parts = iter(values), []
    for at, piece in enumerate(_FIELD.split(plain(_without_escapes(form)))):
        value = next(following, EMPTY) if at % 2 and piece != "%%" else Literal(piece.replace("%%", "%"))
        parts.append(value if at % 2 == 0 or piece in ("%s", "%d", "%b", "%%") else Op(piece, (value,)))
    return joined(parts)


def _without_escapes(line: Expression) -> Expression:
    *start, end = [Literal(unescaped(plain(each))) if isinstance(each, Literal) else each for each in pieces_of(line)]
    return joined([*start, Literal(plain(end).removesuffix("\n")) if isinstance(end, Literal) else end])


def unescaped(text: str) -> str:
    def meaning(escape: re.Match[str]) -> str:
        with suppress(ValueError):
            return codecs.decode(escape[0], "unicode_escape")
        return escape[0]

    return re.sub(r"\\(?:[0-3]?[0-7]{1,2}|x[0-9a-fA-F]{2}|[\\abfnrtv'])", meaning, text)


def _is_glob(value: Expression) -> bool:
    return isinstance(value, Call) and value.function == Name("$first")


def _after_option(option: str, words: Words) -> Words:
    return words[words.index(Literal(option)) + 1 :] if Literal(option) in words else ()


def _value_of(option: str, words: Words) -> Expression | None:
    return next(iter(_after_option(option, words)), None)


def _key_file(value: Expression, option: Expression) -> Expression | None:
    if plain(value).startswith("file:"):
        return word("slice", value, Literal(len("file:")))
    return value if plain(option) == "-kfile" else None
