"""A document is a tree of nodes, held flat as a dict from hidden identity to node. The root's identity is 0."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

ROOT = 0


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    words: tuple = ((None,),)  # the choices for each of a node's words; the first word says what the node is about
    holds: tuple = ()  # the kinds of its children; naming one twice makes it commoner
    repeats: bool = False  # children may be about the same thing, as statements may and keys may not
    values: bool = False  # its children are plain values, so one that is back anywhere in it is back
    renamed: bool = False  # its first word may change
    commented: bool = False  # it may have a comment, and may be commented out
    wraps: bool = False  # it may be put around a run of siblings
    record: bool = False  # its first word is a field that tells it from siblings of the same shape
    sentence: bool = False  # its words are enough to recognise it under another parent
    unwritten: bool = False  # it has no line of its own, like an array of tables in TOML


class Node(NamedTuple):
    kind: Kind
    words: tuple
    parent: int | None = None
    children: tuple = ()
    comment: str | None = None
    off: bool = False  # commented out

    @property
    def label(self):
        return self.words[0]


@dataclass(frozen=True)
class Model:
    format: str  # a key of the product's table of formats
    path: str
    root: Kind  # its words are the document's layout, so that an edit of them is a reformat
    write: Callable  # from a document to its text
    read: Callable  # from a text to all that matters in it
    has_names: bool = True  # if not, as in prose, an undo may leave two siblings with one name


def children(document, node):
    return [document[child] for child in node.children]


def subtree(document, identity):
    """This identity and all below it, parents first."""
    found = [identity]
    for each in found:
        found.extend(document[each].children)
    return found


def ancestors(document, identity):
    while (identity := document[identity].parent) is not None:
        yield identity


def content(document, identity):
    """All that the text shows of a node."""
    node = document[identity]
    return node.kind.name, node.words, node.off, tuple(content(document, child) for child in node.children)


def has_clashing_names(document):
    return any(
        len({child.label for child in children(document, node)}) < len(node.children)
        for node in document.values()
        if not node.kind.repeats
    )


def is_well_formed(document):
    """No name twice, no container without a live child, and nothing commented out twice."""
    return not has_clashing_names(document) and all(
        (not node.kind.holds or any(not child.off for child in children(document, node)))
        and not (node.off and any(document[above].off for above in ancestors(document, identity)))
        for identity, node in document.items()
    )
