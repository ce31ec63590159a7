"""Runs a command on a state, and returns the new state and the escapes. Nothing ever runs unconfined."""

from evoundo.sandbox.doctor import BackendStatus, chosen, survey
from evoundo.sandbox.sandbox import Sandbox, open_sandbox

__all__ = ["BackendStatus", "Sandbox", "chosen", "open_sandbox", "survey"]
