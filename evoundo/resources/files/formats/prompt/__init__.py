"""Prompts and rules, which are written like Markdown but not named so."""
