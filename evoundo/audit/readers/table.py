"""Every kind of log. The first reader whose detector claims a log reads it, so the loosest come last."""

from evoundo.audit.readers import git, journal, native, patches
from evoundo.audit.readers.log import Reader

READERS = (
    Reader("a guarded harness", journal.detect, journal.read),
    Reader("a series of patches", patches.detect, patches.read),
    Reader("a git repository", git.detect, git.read),
    Reader("an EvoUndo log", native.detect, native.read),
)
