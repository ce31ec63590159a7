"""What the rows of all servers in the table of resources have in common."""

import sys
from collections.abc import Callable


class ServerRow:
    """A server lies in no file of the harness, so no file is taken for one, and it has no companions."""

    largest = sys.maxsize
    suffixes: tuple[str, ...] = ()
    companions: tuple[str, ...] = ()
    lock_companions: tuple[str, ...] = ()

    def recognises(self, header: bytes, has_companion: Callable[[str], bool]) -> bool:
        return False
