"""Claude Code: the hook that judges each tool call, and its place in the settings."""
