"""What the agent's code and settings say about the places where it keeps data."""

from evoundo.stranding.code.answer import Answer
from evoundo.stranding.code.programs import Programs

__all__ = ["Answer", "Programs"]
