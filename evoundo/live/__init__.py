"""The live harness: its lock, its scan, and commits that happen wholly or not at all."""

from evoundo.live.live import Live
from evoundo.live.places import Moved
from evoundo.live.scan import Scan

__all__ = ["Live", "Moved", "Scan"]
