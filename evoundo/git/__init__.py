"""The user's git repositories in and around a harness.

They are only ever read as files. The `git` program would run what their config names, and an agent can write that.
"""
