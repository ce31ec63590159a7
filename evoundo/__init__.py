"""A guard for self-modifying agents: a change is accepted only after its undo has worked."""

from importlib import import_module

# Not typing.TYPE_CHECKING: this file runs before every command and hook, so it imports nothing that it can avoid.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from evoundo.guard.guard import Guard
    from evoundo.model.errors import Conflict, EvoUndoError, InputError, MachineError, Refused
    from evoundo.model.verdict import Verdict
    from evoundo.planner import recover

__all__ = ["Conflict", "EvoUndoError", "Guard", "InputError", "MachineError", "Refused", "Verdict", "recover"]

_HOMES = {"Guard": "guard.guard", "Verdict": "model.verdict", "recover": "planner"}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'evoundo' has no attribute {name!r}")
    return getattr(import_module(f"evoundo.{_HOMES.get(name, 'model.errors')}"), name)


def __dir__() -> list[str]:
    return __all__
