"""`.env` files."""
