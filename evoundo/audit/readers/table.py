"""Every kind of log. The first reader whose detector claims a log reads it, so the loosest come last."""

from evoundo.audit.readers import git, journal, native, patches
from evoundo.audit.readers.foreign.agents import (
    atif,
    chat,
    claude_code,
    codex,
    hermes,
    hermes_ledger,
    mini_swe_agent,
    openclaw,
    openevolve,
    openhands,
    swe_agent,
)
from evoundo.audit.readers.foreign.judging.session import reading
from evoundo.audit.readers.log import LogReader

READERS = (
    LogReader("a guarded harness", journal.detect, journal.read, journal.covers),
    LogReader("a Claude Code transcript", claude_code.detect, reading(claude_code.transcripts), claude_code.covers),
    LogReader("a Codex rollout", codex.detect, reading(codex.transcripts), codex.covers),
    LogReader("an OpenClaw session", openclaw.detect, reading(openclaw.transcripts), covers=openclaw.covers),
    LogReader("an ATIF trajectory", atif.detect, reading(atif.transcripts)),
    LogReader("a SWE-agent trajectory", swe_agent.detect, reading(swe_agent.transcripts)),
    LogReader("an OpenHands trajectory", openhands.detect, reading(openhands.transcripts), covers=openhands.covers),
    LogReader("a mini-swe-agent trajectory", mini_swe_agent.detect, reading(mini_swe_agent.transcripts)),
    LogReader("an OpenEvolve checkpoint", openevolve.detect, openevolve.read, openevolve.covers),
    LogReader("a Hermes session", hermes.detect, reading(hermes.transcripts), hermes.covers),
    LogReader("a Hermes skill ledger", hermes_ledger.detect, hermes_ledger.read),
    LogReader("a chat log with tool calls", chat.detect, reading(chat.transcripts)),
    LogReader("a series of patches", patches.detect, patches.read, patches.covers),
    LogReader("a git repository", git.detect, git.read, git.covers),
    LogReader("an EvoUndo log", native.detect, native.read),
)
