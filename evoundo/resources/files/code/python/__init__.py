"""The names that Python modules define and use."""
