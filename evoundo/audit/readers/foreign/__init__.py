"""Readers of other agents' logs. Nothing that such a log holds is ever run."""
