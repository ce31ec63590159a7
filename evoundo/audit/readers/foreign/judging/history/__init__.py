"""What the guard's journal and git add to a log. `session.py` asks `consult.py`, which asks the other two."""
