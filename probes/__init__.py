"""Ready-made checks and workloads that a policy names with `use`."""
