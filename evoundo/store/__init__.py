"""The snapshot of a harness and its journal, as git objects."""

from evoundo.store.journal import Stored
from evoundo.store.store import Store

__all__ = ["Store", "Stored"]
