"""Git commits as the store uses them: JSON in the message, and a tree that keeps alive the blobs that it names."""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import NamedTuple

from evoundo.store.disk import damaged
from evoundo.store.objects import Objects, Writer


class Commit(NamedTuple):
    tree: str
    parent: str | None
    lines: list[bytes]  # of the message, after its subject


def read_commit(objects: Objects, id: str) -> Commit:
    kind, body = objects.read(id)
    if kind != b"commit":
        raise damaged(f"object {id} is no commit")
    header, _, message = body.partition(b"\n\n")
    fields = dict(line.split(" ", 1) for line in header.decode().splitlines())
    return Commit(fields["tree"], fields.get("parent"), message.splitlines()[2:])


def write_commit(writer: Writer, subject: str, commit: Commit) -> str:
    from dulwich.objects import Commit as GitCommit
    from dulwich.objects import ObjectID

    made = GitCommit()
    made.tree = ObjectID(commit.tree.encode())
    made.parents = [ObjectID(commit.parent.encode())] if commit.parent else []
    made.author = made.committer = b"EvoUndo <>"
    made.author_time = made.commit_time = int(time.time())
    made.author_timezone = made.commit_timezone = 0
    made.message = b"\n".join([subject.encode(), b"", *commit.lines, b""])
    return writer.add(made.as_raw_string(), b"commit")


def write_tree(writer: Writer, blobs: Iterable[str]) -> str:
    """Blobs are named by their ids: a git tree cannot hold empty folders, full modes or the name `.git`."""
    from dulwich.objects import ObjectID, Tree

    tree = Tree()
    for id in blobs:
        tree.add(id.encode(), 0o100644, ObjectID(id.encode()))
    return writer.add(tree.as_raw_string(), b"tree")
