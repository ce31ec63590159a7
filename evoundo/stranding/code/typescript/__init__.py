"""TypeScript and JavaScript, as ES modules and as CommonJS."""

from __future__ import annotations

from evoundo.model.state import State
from evoundo.resources.files.code.typescript.specifiers import Specifiers
from evoundo.stranding.code.tree import Language
from evoundo.stranding.code.typescript.calls import WORDS
from evoundo.stranding.code.typescript.lowering import lower


def _locate(module: str, importer: str, state: State) -> list[str]:
    is_member = module[:1].isalpha() and "." in module  # of a library, such as `fs.promises`
    return [] if is_member else list(filter(None, [Specifiers(state).path_of(importer, module)]))


LANGUAGE = Language(lower, _locate, WORDS)
