"""Edits by identity, and the drawing of a history of them."""

from itertools import count
from typing import NamedTuple

from conformance.histories.document import ROOT, Node, ancestors, is_well_formed, subtree

COMMENTS = tuple(
    f"{why} {whom}"
    for why in ("asked for by", "do not touch without", "temporary, ask", "slow on purpose, see")
    for whom in ("ops", "billing", "support", "security")
)


class Edit(NamedTuple):
    name: str
    steps: tuple  # each is one of the four functions below, with its arguments


def insert(document, nodes, parent, behind):
    """`nodes` is a subtree with its top first. It goes behind that sibling, or in front if that is None."""
    if nodes.keys() & document.keys():
        raise LookupError("it is there already")
    document.update(nodes)
    _attach(document, next(iter(nodes)), parent, behind)


def delete(document, identity):
    _detach(document, identity)
    for each in subtree(document, identity):
        del document[each]


def move(document, identity, parent, behind):
    if identity in (parent, *ancestors(document, parent)):
        raise LookupError("it would hold itself")
    _detach(document, identity)
    _attach(document, identity, parent, behind)


def assign(document, identity, field, value):
    """`field` is the name of a node's field, or the index of one of its words."""
    node = document[identity]
    if isinstance(field, int):
        field, value = "words", (*node.words[:field], value, *node.words[field + 1 :])
    document[identity] = node._replace(**{field: value})


def _detach(document, identity):
    parent = document[identity].parent
    assign(document, parent, "children", tuple(each for each in document[parent].children if each != identity))


def _attach(document, identity, parent, behind):
    siblings = document[parent].children
    at = 0 if behind is None else {each: index for index, each in enumerate(siblings, 1)}[behind]
    assign(document, parent, "children", (*siblings[:at], identity, *siblings[at:]))
    assign(document, identity, "parent", parent)


def applied(document, edits):
    """The document after these edits. None if one needs a node that is absent, or leaves it ill formed."""
    document = dict(document)
    for edit in edits:
        try:
            for step, *arguments in edit.steps:
                step(document, *arguments)
        except LookupError:
            return None
    return document if is_well_formed(document) else None


def _in_front_of(document, identity):
    siblings = document[document[identity].parent].children
    return (None, *siblings)[siblings.index(identity)]


class Editor:
    """Draws documents and edits. Each method named in `WEIGHTS` gives the steps of an edit at a node, or nothing."""

    def __init__(self, random):
        self.random = random
        self.identities = count(ROOT)

    def grow(self, kind, parent=None):
        """A new subtree, with its top first."""
        identity, random = next(self.identities), self.random
        words = tuple(map(random.choice, kind.words))
        comment = random.choice(COMMENTS) if kind.commented and random.random() < 0.1 else None
        nodes, labels = {identity: Node(kind, words, parent, comment=comment)}, {}
        for _ in range(random.randint(*(3, 5) if parent is None else (1, 4)) if kind.holds else 0):
            below = self.grow(random.choice(kind.holds), identity)
            child = next(iter(below))
            if kind.repeats or below[child].label not in labels.values():
                labels[child] = below[child].label
                nodes.update(below)
        assign(nodes, identity, "children", tuple(labels))
        return nodes

    def edit(self, document, near, earlier):
        """An edit that applies to the document, mostly at or beside the nodes in `near`."""
        near = [identity for identity in near if identity in document]
        while True:
            name = self.random.choices(list(WEIGHTS), list(WEIGHTS.values()))[0]
            identity = self.random.choice(near if near and self.random.random() < 0.6 else list(document))
            if name == "put_back":
                steps = self.put_back(document, earlier)
            else:
                steps = getattr(self, name)(document, identity) if identity != ROOT or name == "set" else None
            if steps and applied(document, [edit := Edit(name, tuple(steps))]) not in (None, document):
                return edit

    def add(self, document, identity):
        parent = document[identity].parent
        nodes = self.grow(self.random.choice(document[parent].kind.holds), parent)
        return [(insert, nodes, parent, self.random.choice([identity, _in_front_of(document, identity)]))]

    def delete(self, document, identity):
        return [(delete, identity)]

    def set(self, document, identity):
        choices = document[identity].kind.words
        index = self.random.randrange(len(choices))
        return index and [(assign, identity, index, self.random.choice(choices[index]))]

    def rename(self, document, identity):
        kind = document[identity].kind
        return kind.renamed and [(assign, identity, 0, self.random.choice(kind.words[0]))]

    def replace(self, document, identity):
        """Remove a node, and put in its place one that differs only in what it is about."""
        nodes = self._look_alike(document, identity, renamed=True)
        return [(insert, nodes, document[identity].parent, identity), (delete, identity)]

    def copy(self, document, identity):
        nodes = self._look_alike(document, identity, renamed=self.random.random() < 0.5)
        return [(insert, nodes, *self._place_for(document, identity))]

    def move(self, document, identity):
        return [(move, identity, *self._place_for(document, identity))]

    def wrap(self, document, identity):
        parent = document[document[identity].parent]
        start = parent.children.index(identity)
        run = parent.children[start : start + self.random.randint(1, 3)]
        kinds = [k for k in parent.kind.holds if k.wraps and all(document[each].kind in k.holds for each in run)]
        if not kinds:
            return None
        kind, block = self.random.choice(kinds), next(self.identities)
        nodes = {block: Node(kind, tuple(map(self.random.choice, kind.words)))}
        moves = [(move, each, block, None) for each in reversed(run)]
        return [(insert, nodes, document[identity].parent, identity), *moves]

    def unwrap(self, document, identity):
        node = document[identity]
        if not node.kind.wraps or any(document[c].kind not in document[node.parent].kind.holds for c in node.children):
            return None
        return [*((move, each, node.parent, identity) for each in reversed(node.children)), (delete, identity)]

    def comment(self, document, identity):
        node = document[identity]
        comment = None if node.comment and self.random.random() < 0.5 else self.random.choice(COMMENTS)
        return node.kind.commented and [(assign, identity, "comment", comment)]

    def comment_out(self, document, identity):
        node = document[identity]
        return node.kind.commented and [(assign, identity, "off", not node.off)]

    def put_back(self, document, earlier):
        """Bring back a node that was deleted, where it stood, as it was or with another value."""
        gone = [each for each, node in earlier.items() if each not in document and node.parent in document]
        if not gone:
            return None
        identity = self.random.choice(gone)
        nodes = {each: earlier[each] for each in subtree(earlier, identity)}
        steps = [(insert, nodes, earlier[identity].parent, _in_front_of(earlier, identity))]
        return steps + (self.set(earlier, identity) or [])

    def _look_alike(self, document, identity, *, renamed):
        new = {each: next(self.identities) for each in subtree(document, identity)}
        nodes = {
            new[each]: document[each]._replace(
                parent=new.get(document[each].parent),
                children=tuple(new[child] for child in document[each].children),
                comment=None,
            )
            for each in new
        }
        if renamed:
            assign(nodes, new[identity], 0, self.random.choice(document[identity].kind.words[0]))
        return nodes

    def _place_for(self, document, identity):
        parent = document[identity].parent
        if self.random.random() < 0.5:
            parent = self.random.choice(
                [each for each in document if document[identity].kind in document[each].kind.holds]
            )
        return parent, self.random.choice([None, *document[parent].children])


WEIGHTS = {
    "add": 5,
    "delete": 4,
    "set": 9,
    "rename": 2,
    "replace": 2,
    "copy": 2,
    "move": 2,
    "wrap": 3,
    "unwrap": 6,
    "comment": 2,
    "comment_out": 1,
    "put_back": 2,
}


class History(NamedTuple):
    before: dict
    change: tuple  # the edits to undo
    later: tuple

    def documents(self):
        """Before the change, after it, and now. None if the edits do not apply."""
        after = applied(self.before, self.change)
        now = after and applied(after, self.later)
        return now and (self.before, after, now)


def draw(root, random):
    editor = Editor(random)
    before = editor.grow(root)
    document, near, edits = before, [], []
    size = random.choice([1, 1, 1, 2, 3])
    for _ in range(size + random.choice([1, 1, 2, 2, 3, 4])):
        edits.append(editor.edit(document, near, before))
        old, document = document, applied(document, edits[-1:])
        if len(edits) <= size:
            for each in [each for each, node in document.items() if node != old.get(each)]:
                node = document[each]
                near += [each, each, node.parent, *node.children]
    return History(before, tuple(edits[:size]), tuple(edits[size:]))
