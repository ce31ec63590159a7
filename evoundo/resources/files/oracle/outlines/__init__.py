"""Readers that find where each key, item and statement stands, one for each family of formats."""
