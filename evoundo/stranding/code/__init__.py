"""What the agent's code and settings say about the places where it keeps data."""
