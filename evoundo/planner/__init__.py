"""Plans the undo of a change, and carries it out on a harness that has moved on. States in, states out."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evoundo.planner import database as database
    from evoundo.planner.display import diff as diff
    from evoundo.planner.inodes import value_at as value_at
    from evoundo.planner.language import beyond_l0 as beyond_l0
    from evoundo.planner.language import level_needed as level_needed
    from evoundo.planner.language import plan as plan
    from evoundo.planner.language import plan_schema as plan_schema
    from evoundo.planner.observation import effects as effects
    from evoundo.planner.parts import split as split
    from evoundo.planner.patches import apply_patch as apply_patch
    from evoundo.planner.recovery import carry as carry
    from evoundo.planner.recovery import recover as recover
    from evoundo.planner.recovery import revert as revert

# Loaded on first use: some processes need only `planner.database`, and most never need it.
_HOMES = {
    **dict.fromkeys(("beyond_l0", "level_needed", "plan", "plan_schema"), "language"),
    **dict.fromkeys(("carry", "recover", "revert"), "recovery"),
    "apply_patch": "patches",
    "diff": "display",
    "effects": "observation",
    "split": "parts",
    "value_at": "inodes",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name == "database":
            return import_module("evoundo.planner.database")
        if name not in _HOMES:
            raise AttributeError(f"module 'evoundo.planner' has no attribute {name!r}")
        return getattr(import_module(f"evoundo.planner.{_HOMES[name]}"), name)
