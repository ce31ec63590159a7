"""What a shell command would do, told from its text."""
