"""The kinds of task, one module for each surface."""

from evoundo.mutations.draft import Kind
from evoundo.mutations.kinds import config, files, listeners, memory, middleware, prompts, resources, tools

KINDS = [
    kind
    for surface in (config, prompts, tools, middleware, listeners, files, resources, memory)
    for kind in vars(surface).values()
    if isinstance(kind, Kind)
]
