"""Shell scripts. They import nothing: `source` runs a file among the script's own variables."""

from __future__ import annotations

from evoundo.stranding.code.shell.lowering import lower
from evoundo.stranding.code.tree import Language

LANGUAGE = Language(lower, lambda *_: ())
