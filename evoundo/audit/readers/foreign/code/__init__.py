"""Reads the code that an agent ran, without running it."""
