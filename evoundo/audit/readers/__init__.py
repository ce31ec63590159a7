"""Readers turn a log of any known kind into records. `table.py` lists them; `sources.py` picks one."""
