"""Plain text, whose lines are merged by the outline of Markdown."""

from dataclasses import replace
from functools import partial

from evoundo.resources.files.formats.markdown.reader import outline
from evoundo.resources.files.formats.text import reader as plain

READER = replace(plain.READER, parse=partial(plain.read, outline=outline), outline=outline)
