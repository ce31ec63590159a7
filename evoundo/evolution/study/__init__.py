"""Measures what helps a repair: more exact feedback, a richer recovery language, or neither."""
