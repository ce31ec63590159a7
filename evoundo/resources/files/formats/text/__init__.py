"""Any text that has no format of its own."""
