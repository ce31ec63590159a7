"""Redis, and servers that speak like it: keys, merged by field and item."""
