"""Works out whether data that was written after a change depends on it. States in, findings out."""

from evoundo.stranding.findings import stranded
from evoundo.stranding.later import LaterData, Moments, later_data

__all__ = ["LaterData", "Moments", "later_data", "stranded"]
