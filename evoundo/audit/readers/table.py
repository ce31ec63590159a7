"""Every kind of log. The first reader whose detector claims a log reads it, so the loosest come last."""

from evoundo.audit.readers import git, journal, native, patches
from evoundo.audit.readers.foreign import atif, claude_code, codex, hermes, mini_swe_agent, openevolve
from evoundo.audit.readers.log import LogReader

READERS = (
    LogReader("a guarded harness", journal.detect, journal.read),
    LogReader("a Claude Code transcript", claude_code.detect, claude_code.read),
    LogReader("a Codex rollout", codex.detect, codex.read),
    LogReader("an ATIF trajectory", atif.detect, atif.read),
    LogReader("a mini-swe-agent trajectory", mini_swe_agent.detect, mini_swe_agent.read),
    LogReader("an OpenEvolve checkpoint", openevolve.detect, openevolve.read),
    LogReader("a Hermes skill ledger", hermes.detect, hermes.read),
    LogReader("a series of patches", patches.detect, patches.read),
    LogReader("a git repository", git.detect, git.read),
    LogReader("an EvoUndo log", native.detect, native.read),
)
