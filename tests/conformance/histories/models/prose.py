"""Markdown, memories and prompts: facts about different people and rules for different tools, in the same words."""

import re

from conformance.histories.document import ROOT, Kind, Model, children
from conformance.histories.models.lines import apart, filled_lines, indented, text_of
from markdown_it import MarkdownIt

PEOPLE = ("Alice", "Bob", "Carol", "Dmitri", "The user", "The user's manager")
TOOLS = ("search", "deploy", "backup", "browser", "shell", "calendar")
TITLES = ("Rules", "People", "Tools", "Staging", "Production", "Style", "Notes", "Safety")


def _sentence(template, *words, **more):
    """The kind's name is the template, which its words fill."""
    return Kind(template, words, sentence=True, **more)


FACT = _sentence("{} prefers {} for meetings on {}.", PEOPLE, ("email", "chat", "calls"), ("Monday", "Friday"))
SHORT = _sentence("{} lives in {}.", PEOPLE, ("Paris", "Berlin", "Lima"))
RULE = _sentence("Run {} at most {} times, and then {}.", TOOLS, ("two", "five"), ("stop", "ask the user"))
# The same short line under two headings is two lines.
STATUS = Kind("{}: {}", (("Status", "Owner", "Review"), ("none", "pending", "required")))
LINES = (FACT, FACT, SHORT, RULE, RULE, STATUS)
ROW = Kind("| {} | {} | {} |", (TOOLS, ("yes", "no"), ("3", "30")))
GROUP = Kind("For {}:", (tuple(title.lower() for title in TITLES),), LINES, renamed=True, wraps=True)


def _section(name, holds):
    return Kind(name, (TITLES,), holds, renamed=True)


BULLETS, PARAGRAPHS = _section("bullets", (*LINES, GROUP)), _section("paragraphs", LINES)
SECTIONS = (BULLETS, BULLETS, PARAGRAPHS, _section("numbered", LINES), _section("table", (ROW,)))
FIELD = Kind("field", (("hidden", "beta", "sandbox", "cache"), ("true", "false")), renamed=True)
CHAPTER = _section("chapter", SECTIONS)


def _line(node):
    return node.kind.name.format(*node.words)


def _bullets(document, node):
    return [
        line
        for each in children(document, node)
        for line in (f"- {_line(each)}", *indented(_bullets(document, each), 2))
    ]


def _markdown_section(document, node, level):
    members = children(document, node)
    match node.kind.name:
        case "chapter":
            body = apart(_markdown_section(document, each, level + 1) for each in members)
        case "bullets":
            body = _bullets(document, node)
        case "numbered":
            body = [f"{number}. {_line(each)}" for number, each in enumerate(members, 1)]
        case "table":
            body = ["| Tool | Allowed | Limit |", "|---|---|---|", *map(_line, members)]
        case _:
            body = apart([_line(each)] for each in members)
    return apart([[f"{'#' * level} {node.label}"], body])


def write_markdown(document):
    return text_of(
        apart([["# Agent"], *(_markdown_section(document, s, 2) for s in children(document, document[ROOT]))])
    )


def write_skill(document):
    """Front matter, then sections."""
    members = children(document, document[ROOT])
    fields = [": ".join(each.words) for each in members if each.kind is FIELD]
    sections = [_markdown_section(document, each, 2) for each in members if each.kind is not FIELD]
    return text_of(apart([["---", "name: triage", *fields, "---"], *sections]))


def read_skill(text):
    """The order of sections is left to the other model: here it is mixed with that of the fields."""
    _, front_matter, body = text.split("---\n", 2)
    return sorted(filled_lines(front_matter)), sorted(map(read_markdown, re.split("(?m)^(?=## )", body)))


def read_markdown(text):
    return [(token.type, token.tag, token.info, token.content) for token in MarkdownIt().enable("table").parse(text)]


def write_memories(document):
    return "\n§\n".join(map(_line, children(document, document[ROOT])))


def read_memories(text):
    return [entry.strip() for entry in text.split("\n§\n")]


def write_prompt(document):
    groups = children(document, document[ROOT])
    return text_of(apart([_line(group), *map(_line, children(document, group))] for group in groups))


def _model(format, path, holds, write, read):
    return Model(format, path, Kind("file", holds=holds), write, read, has_names=False)


MODELS = {
    "markdown": _model("markdown", "AGENTS.md", (*SECTIONS, CHAPTER), write_markdown, read_markdown),
    "skill": _model("markdown", "SKILL.md", (FIELD, FIELD, BULLETS, PARAGRAPHS), write_skill, read_skill),
    "memories": _model("markdown", "MEMORY.md", LINES, write_memories, read_memories),
    "prompt": _model("prompt", "system.txt", (GROUP,), write_prompt, filled_lines),
}
