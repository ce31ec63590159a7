"""What the agent's code and settings say about the places where it keeps data."""

from evoundo.stranding.code.programs import Answer, Programs

__all__ = ["Answer", "Programs"]
