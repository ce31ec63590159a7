"""Ordinary files, in all their formats."""
