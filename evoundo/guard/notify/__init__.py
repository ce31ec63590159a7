"""Tells the owner what the guard has done, through the targets under `[notify]`.

`telling` queues a notice in each target's `outbox`, and starts a `sender`, a process of its own. That gathers a burst
into one `message` and runs the `target`, once `reach` has found that it names no file that the agent can change.
"""
