"""Takes a script apart into its simple commands, with tree-sitter's bash grammar."""

from __future__ import annotations

import posixpath
import shlex
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from evoundo.audit.readers.foreign.fields import encoded
from evoundo.resources.files.code.shell import parse, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_SCRIPT = 1 << 20
_OWN_SHELL = frozenset({"subshell", "pipeline", "command_substitution", "process_substitution"})


@dataclass(slots=True)
class ShellCommand:
    """Words are unquoted, and expansions stay as they were written. A bare redirection has no words."""

    words: list[str]
    folder: str  # where earlier `cd`s of the script lead
    stdin: str = ""  # a here-document or a here-string
    outputs: list[tuple[str, str]] = field(default_factory=list)  # each redirection's operator and file


class Script:
    def __init__(self, source: str) -> None:
        self.commands: list[ShellCommand] = []
        self.folder = ""  # where it leaves the shell
        self.jobs: list[tuple[str, str]] = []  # the folder and the text of each part that `&` sends off
        self.is_whole = False  # all of it was understood
        if len(source) <= MAX_SCRIPT:
            root = parse(encoded(source))
            try:
                self._visit(root)
                self.is_whole = not root.has_error
            except RecursionError:
                pass

    def _visit(self, node: Node) -> None:
        folder = self.folder
        if (
            node.next_sibling
            and node.next_sibling.type == "&"
            and node.parent
            and node.parent.type != "binary_expression"
        ):
            self.jobs.append((folder, text_of(node)))
        if node.type == "command":
            self._command(node)
        elif node.type == "redirected_statement":
            self._redirected(node)
        else:
            for child in node.named_children:
                self._visit(child)
        if node.type in _OWN_SHELL:
            self.folder = folder

    def _command(self, node: Node) -> None:
        parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        command = ShellCommand(list(map(_word, parts)), self.folder)
        for child in node.named_children:
            self._part(child, command)
        self.commands.append(command)
        if command.words[:1] in (["cd"], ["pushd"]):
            self.folder = posixpath.join(self.folder, command.words[-1] if command.words[1:] else "~")
        elif command.words[:1] == ["popd"]:
            self.folder = next((c.folder for c in reversed(self.commands) if c.words[:1] == ["pushd"]), "")

    def _redirected(self, node: Node) -> None:
        """The grammar hangs a redirection on a whole list or pipeline, where it belongs to the last command."""
        body = last = node.child_by_field_name("body")
        if body:
            self._visit(body)
        while last and last.type in ("list", "pipeline", "negated_command"):
            last = last.named_children[-1]
        if not last or last.type != "command":
            self.commands.append(ShellCommand([], self.folder))
        command = self.commands[-1]
        for child in node.named_children:
            if child != body:
                self._part(child, command)

    def _part(self, node: Node, command: ShellCommand) -> None:
        if node.type == "file_redirect":
            # Arguments that follow a redirection are parsed as more of its files.
            file, *arguments = [*map(_word, node.children_by_field_name("destination"))] or ["-"]
            operator = next((child.type for child in node.children if not child.is_named), "")
            command.words += arguments
            if ">" in operator and file != "-" and not (operator == ">&" and file.isdigit()):
                command.outputs.append((operator, file))
        elif node.type == "herestring_redirect" and node.named_children:
            command.stdin = _word(node.named_children[-1])
        elif node.type == "heredoc_body":
            command.stdin = text_of(node)
        if node.type == "heredoc_redirect":  # it holds the rest of its line
            command.words += map(_word, node.children_by_field_name("argument"))
            for child in node.named_children:
                self._part(child, command)
        else:
            self._visit(node)


def _word(node: Node) -> str:
    raw = text_of(node)
    if not any(mark in raw for mark in "'\"\\"):
        return raw
    try:
        return " ".join(shlex.split(raw.replace("\\\n", "")))
    except ValueError:
        return raw
