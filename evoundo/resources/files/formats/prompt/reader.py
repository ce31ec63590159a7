"""Plain text, whose lines are merged by the outline of Markdown."""

from dataclasses import replace

from evoundo.resources.files.formats.markdown.reader import outline
from evoundo.resources.files.formats.text import reader as plain

READER = replace(plain.READER, outline=outline)
