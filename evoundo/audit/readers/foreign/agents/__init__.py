"""A reader for each agent's log. One of a session only translates it into calls."""
