"""From a PowerShell or a cmd script to its acts. Whatever is not understood may do anything."""

from __future__ import annotations

import re
from typing import Any

from evoundo.audit.readers.foreign.calls import Act
from evoundo.audit.readers.foreign.code.effects import UNSEEN, CodeEffects, is_seen, spelled
from evoundo.audit.readers.foreign.shell.windows_commands import cmdlet, file_command, outside_program, windows_path
from evoundo.audit.readers.foreign.shell.windows_syntax import Pipeline, PowerShellToken, pipelines

_KEYWORDS = re.compile(
    r"if|elseif|else|foreach|for|while|until|do|try|catch|finally|return|exit|throw|break|continue|param"
)
_STARTS_EXPRESSION = re.compile(r"[\[!+]|-(?:not|join|split|-|\d)|\d[\d.]*(?:[kmg]b)?(?:$|[-+*/%])", re.IGNORECASE)
_HARMLESS_CALL = re.compile(
    r"(?i).*(?:(?<!\]:)\.(?:trim\w*|split|substring|to(?:lower|upper|string|chararray|array|\w+time)\w*|contains\w*|"
    r"(?:starts|ends)with|(?:last)?indexof|pad(?:left|right)|equals|compareto|match(?:es)?|ismatch|replace|insert|add|"
    r"add(?:days|hours|minutes|seconds|range)|get(?:bytes|string|type|enumerator|responsestream)|readtoend|isinrole)|"
    r"\[(?:system\.)?(?:math|string|char|int|double|convert|bitconverter|datetime|timespan|guid|uri|regex|io\.path|"
    r"text\.\w*encoding|text\.regularexpressions\.regex|io\.streamreader|security\.principal\.\w+)\]::(?!gettemp)\w+|"
    r"\[(?:system\.)?(?:io\.file|io\.directory|environment)\]::(?:read\w+|get\w+|exists|expand\w+))"
)
_WRITING_CALL = re.compile(r"(?i).*\[(?:system\.)?io\.file\]::(write|append)all\w+")
_HARMLESS_TYPE = re.compile(
    r"(?i)(?:system\.)?(?:ps(?:custom)?object|text\.\w+|collections\.[\w.\[\]]+|io\.streamreader|security\.principal\.\w+)"
)
_CMD_TOKEN = re.compile(r'(&&?|\|\|?|\n|[()])|\d?>&\d|\d?(>>?|<)|((?:"[^"\n]*"?|\^.|[^\s"&|<>()])+)')
_CMD_FILES = {"del": "rm", "erase": "rm", "rd": "rm", "rmdir": "rm", "copy": "cp", "move": "mv", "md": "mkdir"}
_CMD_READS = re.compile(r"echo[.:]?|dir|type|rem|cls|title|exit|pause|setlocal|endlocal|set")


def powershell_acts(source: str, depth: int = 0) -> list[Act]:
    """No changing acts if it only reads, and a `run` among them if any part is not understood."""
    effects = CodeEffects("powershell", depth)
    try:
        _PowerShell(effects).run(pipelines(source.removeprefix("\ufeff").replace("\r\n", "\n"))[0])
    except (ValueError, RecursionError):
        effects.doubt()
    if re.fullmatch(r"\s*\$(\w+|\{\w+\}|\(.*\))\s*", source) and source.strip().lower() != "$psversiontable":
        effects.doubt()  # a POSIX shell may have put a script there
    return effects.acts


class _PowerShell:
    def __init__(self, effects: CodeEffects) -> None:
        self.effects = effects
        self.functions: set[str] = set()
        self.variables: dict[str, Any] = {"home": "~", "env:userprofile": "~", "null": "$null", "pwd": "."}
        self.variables |= dict.fromkeys(("env:temp", "env:tmp"), "~/AppData/Local/Temp")

    def run(self, body: list[Pipeline]) -> Any:
        values = []
        for pipeline in filter(any, body):
            values.append(self._pipeline(pipeline))
        return values[0] if len(values) == 1 else values or UNSEEN

    def _pipeline(self, pipeline: Pipeline) -> Any:
        first = pipeline[0]
        marks = [at for at, one in enumerate(first) if (one.kind, one.text.lower()) in (("sign", "="), ("bare", "in"))]
        if marks and (first[0].kind not in ("bare", "sign") or first[0].text.startswith("[")):
            value = self._pipeline([first[marks[0] + 1 :], *pipeline[1:]])
            self._assign(first[: marks[0]], value)
            return UNSEEN
        value = None
        for tokens in pipeline:
            value = self._element(self._without_redirections(tokens), value)
        return value

    def _assign(self, target: list[PowerShellToken], value: Any) -> None:
        self._words(target)
        names = [_name(one) for one in target if one.kind == "variable"]
        if any(one.kind == "bare" and one.text.startswith(".") for one in target):
            self.effects.doubt()  # a property may be a file's time, or a document's text
        self.variables |= dict.fromkeys(names[:1] if target[1:] and target[1].text == "[" else names, UNSEEN)
        if len(target) == len(names) == 1:
            self.variables[names[0]] = value

    def _without_redirections(self, tokens: list[PowerShellToken]) -> list[PowerShellToken]:
        at = next((at for at, one in enumerate(tokens) if one.kind == "redirect"), None)
        if at is None:
            return tokens
        end = at + 1
        if "&" not in tokens[at].text:
            end = next((i for i in range(at + 2, len(tokens)) if not tokens[i].is_joined), len(tokens))
            end = next((i for i in range(at + 2, end) if tokens[i].kind == "redirect"), end)
            path = windows_path([*self._words(tokens[at + 1 : end]), UNSEEN][0])
            if path.lower() not in ("$null", "nul", "/dev/null"):
                self.effects.add([Act("append" if ">>" in tokens[at].text else "write", path)])
        return self._without_redirections([*tokens[:at], *tokens[end:]])

    def _element(self, tokens: list[PowerShellToken], piped: Any) -> Any:
        if not tokens:
            return UNSEEN
        first = tokens[0]
        if first.kind == "bare" and first.text.lower() == "function" and tokens[2:]:
            outer, self.variables = self.variables, {}
            self.functions.add(tokens[1].text.lower())
            with self.effects.perhaps(is_likely=False):  # it may never be called, or with anything
                self._words([one for one in tokens[2:] if one.kind == "open"])
            self.variables = outer
            rest = next((tokens[at:] for at, one in enumerate(tokens, 1) if one.text == "{"), tokens[1:])
            return self._pipeline([rest])
        if first.kind == "bare" and piped is None and _KEYWORDS.fullmatch(first.text.lower()):
            end = next((at for at, one in enumerate(tokens) if at and one.kind != "open" and one.text[:1] != "["), None)
            with self.effects.perhaps(is_likely=first.text.lower() != "catch"):
                self._words(tokens[1:end])
            self.effects.is_sure &= first.text.lower() not in ("return", "exit")
            return self._pipeline([tokens[end:]]) if end else UNSEEN
        if (first.kind, first.text) != ("sign", "&") and (first.kind != "bare" or _STARTS_EXPRESSION.match(first.text)):
            words = self._words(tokens)
            return words[0] if len(words) == 1 else UNSEEN
        self.variables["_"] = self.variables["psitem"] = UNSEEN if piped is None else piped
        name, *words = self._words(tokens[first.text == "&" :]) or [UNSEEN]
        if any(one.kind == "bare" and re.fullmatch(r"@\w+", one.text) for one in tokens) or not is_seen(name):
            self.effects.doubt()  # its parameters are in a table
            return UNSEEN
        return self._command(name, words, piped, has_only_blocks=all(one.text == "{" for one in tokens[1:]))

    def _command(self, name: str, words: list[Any], piped: Any, *, has_only_blocks: bool) -> Any:
        effects = self.effects
        if name.lower() in self.functions:
            return UNSEEN
        if name.lower() in ("foreach-object", "foreach", "%"):
            is_harmless = has_only_blocks or str(*words[:1]).lower() in ("name", "fullname", "line", "path", "length")
        elif name.lower() == "new-object":
            is_harmless = bool(_HARMLESS_TYPE.match(spelled([*words, ""][words[:1] == ["-TypeName"]])))
        elif name.lower() == "add-type":
            is_harmless = len(words) == 2 and spelled(words[0]).lower() == "-assemblyname"
        elif name.lower() in ("pop-location", "popd"):
            effects.folder, is_harmless = UNSEEN, True
        else:
            try:
                return cmdlet(effects, name.lower(), words, UNSEEN if piped is None else piped)
            except LookupError:
                flat = [spelled(one) for word in words for one in (word if isinstance(word, list) else [word])]
                outside_program(effects, [name, *flat], piped if isinstance(piped, str) and is_seen(piped) else None)
                return UNSEEN
        if not is_harmless:
            effects.doubt()
        return UNSEEN

    def _words(self, tokens: list[PowerShellToken]) -> list[Any]:
        """The value of each word, after all that is between its brackets has run. Commas make a list."""
        groups: list[list[list[PowerShellToken]]] = []
        for before, token in zip([None, *tokens], tokens, strict=False):
            if token.kind == "sign" and token.text[0] == "," and groups:
                groups[-1].append([])
            elif groups and (token.is_joined or not groups[-1][-1]) and before:
                groups[-1][-1].append(token)
            else:
                groups.append([[token]])
        return [[self._word(one) for one in group] if group[1:] else self._word(group[0]) for group in groups]

    def _word(self, tokens: list[PowerShellToken]) -> Any:
        values, spelling = [], ""
        for token in tokens:
            values.append(value := self._value(token))
            if token.kind == "open" and token.text in "({" and re.search(r"((?<!\.)\.|::)[\w$]*$", spelling[-99:]):
                self._method(spelling[-99:], value)
            elif (token.kind, token.text) == ("sign", "&"):
                self.effects.doubt()
            spelling += token.text if token.kind in ("bare", "sign") else "$"
        if isinstance(values[0], list) and spelling.lower().startswith("$.replace"):  # of files, and not of a text
            self.effects.doubt()
        if spelling in ("$++", "$--"):
            self.variables[_name(tokens[0])] = UNSEEN
        if len(values) == 1 or spelling.lower() == "$.fullname":
            return values[0]
        is_expression = re.search(r"^\$[.\[]|::|^\[", spelling) or any(one.kind == "open" for one in tokens)
        return UNSEEN if is_expression else "".join(map(spelled, values))

    def _method(self, spelling: str, given: Any) -> None:
        if written := _WRITING_CALL.fullmatch(spelling):
            path = windows_path(given[0] if isinstance(given, list) else UNSEEN)
            self.effects.add([Act("append", path) if written[1].lower() == "append" else self.effects.written(path)])
        elif not _HARMLESS_CALL.fullmatch(spelling):
            self.effects.doubt()

    def _value(self, token: PowerShellToken) -> Any:
        if token.kind == "variable":
            return self.variables.get(_name(token), UNSEEN)
        if token.kind == "string":
            text = "".join(spelled(self._value(part)) for part in token.parts)
            return text if len(text) < 1 << 20 else UNSEEN
        if token.kind != "open":
            return token.text
        if token.text == "@{":
            entries = {}
            for first, *rest in filter(any, token.body):
                at = next((at for at, one in enumerate(first) if one.text == "="), -1)
                entries[spelled([*self._words(first[: max(at, 0)]), ""][0])] = self._pipeline([first[at + 1 :], *rest])
            return entries
        if token.text != "{":
            return self.run(token.body)
        before = dict(self.variables)
        with self.effects.perhaps():
            self.run(token.body)
        self.variables = {name: value for name, value in before.items() if self.variables.get(name) == value}
        return UNSEEN


def _name(token: PowerShellToken) -> str:
    return token.text.strip("${}").lower().removeprefix("script:").removeprefix("global:")


def cmd_acts(source: str, depth: int = 0) -> list[Act]:
    effects = CodeEffects("cmd", depth)
    source = re.sub(r"(?i)%userprofile%", "~", source.replace("\r\n", "\n"))
    source = re.sub(r"(?i)%te?mp%", "~/AppData/Local/Temp", source)
    words: list[str] = []
    redirection = ""
    for token in _CMD_TOKEN.finditer(re.sub(r"%\w+%|![\w]+!|\$\w+", UNSEEN, source) + "\n"):
        word = re.sub(r'"|\^(.)', r"\1", token[3] or "")
        if token[1]:
            _cmd_command(effects, words)
            effects.is_sure &= token[1] not in ("||", "(") and words[:1] != ["if"]
            words, redirection = [], ""
        elif token[3] and not redirection:
            words.append(word)
        else:
            if token[3] and redirection != "<" and word.lower() not in ("nul", "/dev/null"):
                effects.add([Act("append" if redirection == ">>" else "write", windows_path(word))])
            redirection = token[2] or ""
    return effects.acts


def _cmd_command(effects: CodeEffects, words: list[str]) -> None:
    line = " ".join(words).lower().lstrip("@")
    name = line.partition(" ")[0]
    paths = [windows_path(word) for word in words[1:] if not re.fullmatch(r"(//?-?\w(:\S+)?)+", word)]
    if condition := re.match(r"if (not )?(exist|defined|errorlevel) |else", line):
        with effects.perhaps():
            _cmd_command(effects, words[len(condition[0].split()) + (name == "if") :])
    elif name in ("cd", "chdir", "pushd"):
        effects.folder = effects.path(" ".join(paths))
    elif name in ("rd", "rmdir") and "/s" not in line:
        effects.shell(["rmdir", "--", *paths])
    elif program := _CMD_FILES.get(name, "mkdir" * (name == "mkdir")):
        file_command(effects, program, paths)
    elif words and not _CMD_READS.fullmatch(name):
        outside_program(effects, words)
