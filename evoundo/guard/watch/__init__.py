"""Follows an agent that never stops. `follow.py` reports each change, and `enforce.py` gives it `wrap`'s verdict."""
