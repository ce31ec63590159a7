"""Adapters that put an agent or a framework under the guard. Each imports its framework only when it is used."""
