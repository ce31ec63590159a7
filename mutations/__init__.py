"""Example harnesses and proposals, and the generator of the task suite."""
