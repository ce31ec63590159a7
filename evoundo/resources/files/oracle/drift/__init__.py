"""Generated drift: pairs of states, without the mutation and with it, made without the planner or its parsers."""
