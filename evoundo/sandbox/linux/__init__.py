"""The backends that run the helper on this machine."""
