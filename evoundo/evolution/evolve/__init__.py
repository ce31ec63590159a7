"""Runs a self-evolving agent toward a goal: a worker proposes, and a controller steers on evidence."""
