"""Which code depends on which, one folder a language."""
