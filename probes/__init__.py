"""Ready-made checks and workloads that a policy names with `use`."""

from evoundo.probes.catalogue import READY_MADE, command_for, witness_for
from evoundo.probes.faults import new_faults

__all__ = ["READY_MADE", "command_for", "new_faults", "witness_for"]
