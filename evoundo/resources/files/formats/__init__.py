"""The formats of files. `table.py` lists them. Readers and oracles both load this package, so it imports nothing."""
