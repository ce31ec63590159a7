"""The drift in a folder of packages: a later one is installed. It is made with no help from the merge."""

from __future__ import annotations

from functools import partial

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.draw import Draw
from evoundo.model.drift import Aim, Edit
from evoundo.model.state import File, Folder, Link, State, parents

_SMALL, _SAMPLED = 400, 100  # paths
_METADATA = ("/RECORD", "/METADATA", "/direct_url.json", "/package.json", "/.package-lock.json", "/pyvenv.cfg")


def sample(root: str, change: Change) -> Change:
    """Without most files of a large folder, on both sides. Each package keeps its metadata."""
    before, after = change.before.tree(root), change.after.tree(root)
    if max(len(before), len(after)) <= _SMALL:
        return change
    changed = sorted(rest for rest in {*before, *after} if before.get(rest) != after.get(rest))
    kept = {"", *changed[:: len(changed) // _SAMPLED + 1]}
    for tree in (before, after):
        kept |= {rest for rest, inode in tree.items() if rest.endswith(_METADATA) or isinstance(inode, Link)}
        kept |= {rest for rest in tree if rest.count("/") == 1}
    kept |= {folder for rest in kept for folder in parents(rest)}
    dropped = {root + rest for rest in {*before, *after} - kept}
    small = State({path: inode for path, inode in change.before.items() if path not in dropped})
    return Change(small, small.edit({path: change.after.get(path) for path in change.paths if path not in dropped}))


def aims(root: str, change: Change) -> list[Aim]:
    """An environment that the change made has none: in the world without it, there is nothing to install into."""
    if address.bundle_kind(root, change.after) == "node_modules":
        homes = [root] * isinstance(change.after.get(root), Folder)
    else:
        sites = (f"{one}/site-packages" for one in change.after.children(f"{root}/lib"))
        homes = [site for site in sites if site in change.before and site in change.after]
    return [Aim("later package", root, partial(_later_package, home, change)) for home in homes]


def _later_package(home: str, change: Change, draw: Draw) -> Edit | None:
    name = f"later{draw.word()}"
    if home.endswith("site-packages"):
        folder = f"{home}/{name}-1.0.dist-info"
        path, text = f"{folder}/RECORD", f"{name}-1.0.dist-info/RECORD,,\n"
    else:
        folder = f"{home}/{name}"
        path, text = f"{folder}/package.json", f'{{"name": "{name}", "version": "1.0.0"}}\n'
    if folder in change.before or folder in change.after:
        return None
    file = File(Content(text.encode()))
    return Edit(f"a package {name} is installed in {address.join(home)}", path, file, file)
