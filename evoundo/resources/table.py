"""The kinds of state. A new one is a folder beside this file, and a row here. No other module imports that folder."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from evoundo.model import address
from evoundo.model.bundle import BundleKind, DividedKind
from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.errors import InputError
from evoundo.model.resource import DatasetResource, Resource
from evoundo.model.server import ServerResource
from evoundo.model.state import Dataset, Inode
from evoundo.resources.files.resource import FileResource
from evoundo.resources.packages.manifests import manifest_at
from evoundo.resources.packages.merge import merge_manifest as merge_manifest
from evoundo.resources.packages.needs import broken_in_lock as broken_in_lock
from evoundo.resources.packages.needs import with_locked_package as with_locked_package
from evoundo.resources.packages.node import NodeModules
from evoundo.resources.packages.venv import VirtualEnvironment
from evoundo.resources.postgres.resource import PostgresResource
from evoundo.resources.redis.resource import RedisResource
from evoundo.resources.sqlite.resource import SqliteResource
from evoundo.resources.vectors.stores import ChromaStore, FaissIndex, LanceTable

_ROWS: list[DatasetResource] = [
    SqliteResource(),
]
_SERVER_ROWS: list[ServerResource] = [
    PostgresResource(),
    RedisResource(),
]

FILES = FileResource()
SERVERS = {row.kind: row for row in _SERVER_ROWS}
DATASETS = {row.kind: row for row in (*_ROWS, *_SERVER_ROWS)}
RESOURCES: dict[str, Resource] = {FILES.kind: FILES, **DATASETS}

# The folders that are not merged file by file, by the names in `address.BUNDLE_SIGNS`.
BUNDLES: dict[str, BundleKind] = {
    "node_modules": NodeModules(),
    "venv": VirtualEnvironment(),
    "chroma": ChromaStore(DATASETS["sqlite"]),
    "faiss": FaissIndex(),
    "lance": LanceTable(),
}

HEADER_SIZE = 64
COMPANIONS = tuple(ending for row in _ROWS for ending in row.companions)
LOCK_COMPANIONS = tuple(ending for row in _ROWS for ending in row.lock_companions)


def dataset_in(header: bytes, has_companion: Callable[[str], bool] = lambda ending: False) -> DatasetResource | None:
    """The resource of a file that starts with these bytes. None for an ordinary file."""
    return next((row for row in _ROWS if row.recognises(header, has_companion)), None)


def server_named_by(url: str) -> tuple[ServerResource, str] | None:
    """Its resource, and the URL without user and password. None unless it is a valid URL of a kind of server."""
    scheme = url.partition("://")[0].partition("+")[0].lower()
    with suppress(InputError):
        return next(((row, row.place(url)) for row in _SERVER_ROWS if scheme in row.schemes), None)
    return None


def divided_bundles(change: Change) -> dict[str, DividedKind]:
    """The folders of packages in which the change has a path."""
    sides = change.before, change.after
    roots = dict.fromkeys(address.bundles_among(change.paths, *sides).values())
    kinds = ((root, BUNDLES[address.bundle_kind(root, *sides) or ""]) for root in roots)
    return {root: kind for root, kind in kinds if isinstance(kind, DividedKind)}


def is_manifest(path: str) -> bool:
    """Whether a file of this name lists packages."""
    return manifest_at(path) is not None


def excerpt_of(kind: str, before: Content, after: Content) -> tuple[Content, Content]:
    """What the store keeps of a change to a dataset."""
    return DATASETS[kind].merger.excerpt(before, after)


def resources_at(change: Change, paths: Iterable[str]) -> list[Resource]:
    """Those that stand at these paths, before or after. A caller then loads the roles of no others."""
    kinds = {inode.kind for path in paths for side in (change.before, change.after) if (inode := side.get(path))}
    return [resource for kind, resource in RESOURCES.items() if kind in kinds]


def companions_of(path: str, inode: Inode | None) -> list[str]:
    return [path + ending for ending in DATASETS[inode.kind].companions] if isinstance(inode, Dataset) else []


def owner_of(path: str) -> str | None:
    """The path at which a dataset would have this one as a companion."""
    return next((path.removesuffix(ending) for ending in COMPANIONS if path.endswith(ending)), None)


def is_companion(path: str, *states: Mapping[str, Inode | None]) -> bool:
    """Whether this path belongs to a dataset that one of the states has."""
    owner = owner_of(path)
    return owner is not None and any(path in companions_of(owner, state.get(owner)) for state in states)
