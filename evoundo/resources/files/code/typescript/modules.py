"""Tells which files hold TypeScript or JavaScript, and reads them."""

from __future__ import annotations

import re
from functools import lru_cache
from posixpath import splitext

from evoundo.model import address
from evoundo.model.content import Content
from evoundo.model.state import File, Inode, State
from evoundo.resources.files.code.typescript.scopes import read_script
from evoundo.resources.files.code.typescript.symbols import ScriptModule
from evoundo.resources.files.formats.encoding import decode
from evoundo.resources.files.formats.node import Malformed
from evoundo.resources.files.formats.table import FORMATS, format_of

_PAGES = (".vue", ".svelte", ".astro", ".html")
_EMBEDDED = re.compile(r"\A---$(.*?)(?:^---$|\Z)|<script\b[^<>]*+>(.*?)(?:</script>|\Z)", re.DOTALL | re.MULTILINE)
_RUNTIME = re.compile(rb"#!.*\b(?:node|bun|deno|tsx|ts-node|zx)\b")


def is_script(path: str, *states: State) -> bool:
    return format_of(path) is FORMATS["typescript"] and not address.bundle_of(path, *states)


def holds_script(path: str, *states: State) -> bool:
    """Also a page, or a command without a suffix. Those count only as users of what a script exports."""
    suffix = splitext(path)[1].lower()
    if suffix:
        return is_script(path, *states) or (suffix in _PAGES and not address.bundle_of(path, *states))
    return not address.bundle_of(path, *states) and any(_is_command(state.get(path)) for state in states)


def _is_command(inode: Inode | None) -> bool:
    if not isinstance(inode, File):
        return False
    with inode.content.open() as stream:
        return bool(_RUNTIME.match(stream.read(200)))


def script_at(state: State, path: str) -> ScriptModule | None:
    """None if the file is absent, holds no script, or cannot be read."""
    inode, suffix = state.get(path), splitext(path)[1].lower()
    return _script(inode.content, suffix) if isinstance(inode, File) and holds_script(path, state) else None


@lru_cache(maxsize=512)
def _script(content: Content, suffix: str) -> ScriptModule | None:
    if not (documents := decode(content.read())):
        return None
    text = documents[0].text
    if suffix in _PAGES:
        text = "\n".join(map("".join, _EMBEDDED.findall(text)))
    try:
        return read_script(text, typed="ts" in suffix)
    except Malformed:
        return None
