"""The words that make a path from others."""

from __future__ import annotations

import posixpath
import re

from evoundo.stranding.code import operations as ops
from evoundo.stranding.code.library.calls import Passed
from evoundo.stranding.code.values import (
    Items,
    Term,
    Value,
    frozen,
    known,
    string,
    text,
)


class PathWords:
    def join(self, call: Passed) -> Value:
        return ops.joined(call.given or [known(".")])

    def parent(self, call: Passed) -> Value:
        path = frozen(call[0])
        if (name := string(path)) is not None and name.rstrip("/") not in (ops.ROOT, "", "."):
            return known(posixpath.dirname(posixpath.normpath(name)) or ".", path)
        return ops.joined([path, known("..")]) if path.name in ("text", "listed") else Term("parent", (path,))

    def parents(self, call: Passed) -> Value:
        found = [call[0]]
        for _ in range(5):
            found.append(self.parent(Passed("", found[-1:], {})))
        return Items(found[1:])

    def name(self, call: Passed) -> Value:
        name = string(call[0])
        return ops.applied("name", [call[0]]) if name is None else known(posixpath.basename(name), frozen(call[0]))

    def stem(self, call: Passed) -> Value:
        return ops.item(self.split_suffix(Passed("", [self.name(call)], {})), known(0))

    def split_suffix(self, call: Passed) -> Value:
        if (name := string(call[0])) is None:
            return ops.applied("split suffix", [call[0]])
        return Items([known(part, frozen(call[0])) for part in posixpath.splitext(name)])

    def with_name(self, call: Passed) -> Value:
        return ops.joined([self.parent(call), call[1]])

    def with_suffix(self, call: Passed) -> Value:
        path = frozen(call[0])
        *start, end = path.parts if path.name == "text" else [path]
        stem = known(re.sub(r"\.[^./]*$", "", end.value), end) if string(end) else end
        return text([*start, stem, call[1]])

    def url(self, call: Passed) -> Value:
        return ops.joined([self.parent(Passed("", [call[1]], {})), call[0]]) if call.given[1:] else call[0]

    def cwd(self, call: Passed) -> Value:
        return known(ops.ROOT)

    def home(self, call: Passed) -> Value:
        return known("~")
