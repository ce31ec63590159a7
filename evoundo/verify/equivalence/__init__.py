"""The `≈` of the laws, with parsers that the planner does not use, so that a fault in one cannot hide in both."""
