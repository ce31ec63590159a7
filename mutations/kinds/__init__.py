"""The kinds of task, one module for each surface."""

from evoundo.mutations.draft import Kind
from evoundo.mutations.kinds import config, files, listeners, memory, middleware, prompts, resources, stranding, tools

KINDS = [
    kind
    for surface in (config, prompts, tools, middleware, listeners, files, resources, memory)
    for kind in vars(surface).values()
    if isinstance(kind, Kind)
]
# A set of their own, since one more kind among the others would change the task that a seed and a number stand for.
STRANDING_KINDS = [kind for kind in vars(stranding).values() if isinstance(kind, Kind)]
