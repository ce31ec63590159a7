"""Every kind of log. The first reader whose detector claims a log reads it, so the loosest come last."""

from evoundo.audit.readers import git, journal, native, patches
from evoundo.audit.readers.foreign import atif, claude_code, codex, hermes, mini_swe_agent, openevolve
from evoundo.audit.readers.log import Reader

READERS = (
    Reader("a guarded harness", journal.detect, journal.read),
    Reader("a Claude Code transcript", claude_code.detect, claude_code.read),
    Reader("a Codex rollout", codex.detect, codex.read),
    Reader("an ATIF trajectory", atif.detect, atif.read),
    Reader("a mini-swe-agent trajectory", mini_swe_agent.detect, mini_swe_agent.read),
    Reader("an OpenEvolve checkpoint", openevolve.detect, openevolve.read),
    Reader("a Hermes skill ledger", hermes.detect, hermes.read),
    Reader("a series of patches", patches.detect, patches.read),
    Reader("a git repository", git.detect, git.read),
    Reader("an EvoUndo log", native.detect, native.read),
)
