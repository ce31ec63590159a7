"""The oracle of databases."""
