"""Vector stores that are kept as files. Their files refer to each other, so each store is one whole."""
