"""Whether JavaScript only reads. It can act only through a global or a module, so each use of one is checked."""

from __future__ import annotations

import re
from collections.abc import Iterator

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

_MAX_CODE = 100_000
_PURE_MODULES = r"path|url|util|assert|crypto|zlib|querystring|readline|.*\.json"
_MODULES = re.compile(rf"fs(/promises)?|os|process|{_PURE_MODULES}")
_HARMLESS = re.compile(
    r"(?:console|JSON|Math|Date|Object|\w*Array|String|Number|Boolean|BigInt|RegExp|Map|Set|Promise|Symbol|Intl|Buffer|"
    r"\w*Error|URL\w*|Text(?:De|En)coder|parse(?:Int|Float)|is(?:NaN|Finite)|(?:de|en)codeURI\w*|atob|btoa|"
    r"(?:set|clear)(?:Timeout|Interval)|structuredClone|performance|NaN|Infinity|__dirname|__filename|AbortSignal|"
    rf"process\.(?:std(?:in|out|err)|argv|env|versions?|platform|arch|cwd|exit|exitCode|execPath)|{_PURE_MODULES})"
    r"(?:\..*)?|os\.(?!set)\w+|require\.resolve|fetch\(url\)|"
    r"fs(?:[./]promises)?\.(?:readFile|readdir|exists|l?stat|access|realpath|readlink|createReadStream)(?:Sync)?"
)
_LOADS = re.compile(r"""(?:await\s+)?(?:require|import)\(\s*["'](?:node:)?([^"'\\]+)["']\s*\)""")
# A parameter of such a name in one place does not make it harmless in another.
_POWERFUL = re.compile(r"require|process|fs|os|fetch|eval|Function|global\w*|module|child_process|https?|net|vm")
_DECLARING = re.compile(
    r"\w*(?:declarator|function|function_expression|_declaration|_definition|catch_clause|in_statement)"
)


def only_reads(source: str) -> bool:
    if len(source) > _MAX_CODE:
        return False
    root = Parser(Language(tree_sitter_javascript.language())).parse(source.encode(errors="replace")).root_node
    imports: list[tuple[str, str]] = []
    nodes = list(_walk(root, imports))
    imported = [pair for names, module in imports for pair in _imported(names, module)]
    modules = dict(imported)
    if root.has_error or len(modules) < len({*imported}) or not all(_MODULES.fullmatch(one) for _, one in imports):
        return False
    declared = {
        _text(one)
        for node in nodes
        if _DECLARING.fullmatch(node.type)
        for part in filter(None, map(node.child_by_field_name, ("name", "parameter", "parameters", "left")))
        for one in _walk(part, [])
    }
    own = {name for name in declared - modules.keys() if not _POWERFUL.fullmatch(name)}
    uses = (
        one for one in nodes if one.type in ("identifier", "shorthand_property_identifier", "import") or _loaded(one)
    )
    reaches_globals = any(one.text in (b"this", b"constructor") for one in nodes if not one.children)
    return not reaches_globals and all(_text(use) in own or _HARMLESS.fullmatch(_dotted(use, modules)) for use in uses)


def _walk(root: Node, imports: list[tuple[str, str]]) -> Iterator[Node]:
    """An import is not entered: its names and its module go to `imports`."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node.type == "variable_declarator" and (module := _loaded(node.child_by_field_name("value"))):
            imports.append((_text(node.child_by_field_name("name")), module))
        elif source := node.child_by_field_name("source"):
            imports.append((_text(node.named_children[0]), _text(source)[1:-1].removeprefix("node:")))
        else:
            yield node
            waiting += [] if _loaded(node) else node.named_children


def _loaded(node: Node | None) -> str:
    found = node and node.type in ("call_expression", "await_expression") and _LOADS.fullmatch(_text(node))
    return found[1] if found else ""


def _imported(names: str, module: str) -> Iterator[tuple[str, str]]:
    """Each name, with what it stands for."""
    whole, _, parts = re.sub(r"\*\s*as\b", "", names).partition("{")
    yield from ((name, module) for name in re.findall(r"[\w$]+", whole))
    for words in (re.findall(r"[\w$]+|\.\.\.", part) for part in parts.split(",")):
        yield from ((words[-1], f"{module}.{words[0]}") for _ in words[:1])


def _dotted(node: Node, modules: dict[str, str]) -> str:
    """The name with its module in front, and the members that are asked of it behind."""
    name = _loaded(node) or modules.get(_text(node), _text(node))
    while node.parent and node.parent.type == "member_expression":
        node = node.parent
        name += "." + _text(node.child_by_field_name("property"))
    if name == "fetch" and (given := node.next_named_sibling) and given.type == "arguments":
        options = given.named_children[1:]
        if all(one.type == "object" and not re.search(r"method|body|\.\.\.|\[", _text(one)) for one in options):
            return "fetch(url)"
    return name


def _text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""
