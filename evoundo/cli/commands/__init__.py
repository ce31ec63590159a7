"""One file a command, named after it, that defines `command`.

`evoundo --help` imports all of them, so each imports only click at the top and the rest inside its function.
"""
