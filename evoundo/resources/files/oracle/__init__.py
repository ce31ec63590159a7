"""The oracle of files."""
