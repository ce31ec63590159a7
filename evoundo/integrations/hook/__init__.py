"""The hook of Claude Code and Codex. `answer.py` judges an event, and `agents.py` says where the two differ."""
