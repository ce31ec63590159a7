"""What needs a model: the repair of a failed undo, the study of what helps it, and an agent that evolves."""
