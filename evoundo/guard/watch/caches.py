"""The library remembers thousands of parsed files, which suits a command. A watcher would fill that up over weeks."""

from __future__ import annotations

import ctypes
import gc
import sys
from contextlib import suppress

_C_LIBRARY = ctypes.CDLL(None)


def drop_caches() -> None:
    """Empties each bounded `lru_cache` of the package. An unbounded one holds what is made only once."""
    for name, module in list(sys.modules.items()):
        for value in list(vars(module).values()) if name.startswith("evoundo.") else ():
            if hasattr(type(value), "cache_clear") and value.cache_info().maxsize:
                value.cache_clear()
    gc.collect()
    # The C library keeps what the largest turn so far has freed. Only glibc has a call that gives it back.
    with suppress(AttributeError):
        _C_LIBRARY.malloc_trim(0)
