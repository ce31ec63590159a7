"""JSON, JSONC and JSON5."""
