"""Asks a model for a way back that passes the laws. The mutation itself never changes."""
