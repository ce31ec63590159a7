"""The kinds of state that a harness holds, one folder each. `table.py` lists them."""
