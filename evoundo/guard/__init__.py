"""The use cases, one a file. `guard.Guard` is their public face."""
