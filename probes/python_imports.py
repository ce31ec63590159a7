"""Check: every Python file compiles, and its imports and definitions run. A script's own work is not started."""

from __future__ import annotations

import ast
import importlib
import importlib.util
import json
import os
import re
import signal
import sys
import traceback
from fnmatch import fnmatchcase

from evoundo.probes.faults import DISK, Fault

_SECONDS = 20  # for one file
_RUN_BY_OTHER_TOOLS = ("test_*.py", "*_test.py", "conftest.py", "setup.py", "noxfile.py")
_INPUTS = {"argv", "stdin", "input", "parse_args", "parse_known_args", "environ", "exit", "SystemExit"}
_WANTED_PYTHON = re.compile(rb"^# requires-python *=.*?(?:>=?|~=|==) *3\.(\d+)", re.MULTILINE)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def main(args: list[str]) -> int:
    groups: dict[str, list[str]] = {}
    for path in DISK.matching(args):
        skipped = path not in args and any(fnmatchcase(os.path.basename(path), name) for name in _RUN_BY_OTHER_TOOLS)
        if path.endswith(".py") and not skipped:
            groups.setdefault(_top_folder(path), []).append(path)
    return DISK.report(
        [*DISK.unmatched(args), *(fault for top, paths in groups.items() for fault in _in_child(top, paths))]
    )


def _top_folder(path: str) -> str:
    """The folder above the file's outermost package: the one that Python must have on its path."""
    folder = os.path.dirname(path)
    while folder and os.path.exists(os.path.join(folder, "__init__.py")):
        folder = os.path.dirname(folder)
    return folder


def _in_child(top: str, paths: list[str]) -> list[Fault]:
    """One process a folder, since two skills may each have a `utils.py`. If a file ends it, another does the rest."""
    faults: list[Fault] = []
    while paths:
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                _answer(top, paths, writing)
            finally:
                os._exit(0)
        os.close(writing)
        with open(reading, encoding="ascii") as pipe:
            answers = [json.loads(line) for _, line in zip(paths, pipe)]  # noqa: B905 (no `strict` in Python 3.9)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        faults += [(answer[0], answer[1]) for answer in answers if answer]
        if paths := paths[len(answers) :]:
            hung = status == -signal.SIGALRM
            faults.append((paths.pop(0), f"takes over {_SECONDS} s to import" if hung else "ends Python when imported"))
    return faults


def _answer(top: str, paths: list[str], pipe: int) -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nothing, stream)
    root = os.getcwd()
    sys.path[:0] = [os.path.abspath(folder) for folder in (top, ".", "src")]
    for path in paths:
        os.chdir(root)
        signal.alarm(_SECONDS)
        fault = None
        try:
            _load(top, path)
        except BaseException as error:
            fault = _describe(error, path, root)
        os.write(pipe, json.dumps(fault).encode() + b"\n")


def _load(top: str, path: str) -> None:
    sys.argv, location = [path], os.path.abspath(path)
    with open(path, "rb") as file:
        source = file.read()
    inline = b"# /// script" in source  # its runner installs what it imports, and the Python that it asks for (PEP 723)
    if inline and (wanted := _WANTED_PYTHON.search(source)) and (3, int(wanted[1])) > sys.version_info:
        return
    compile(source, location, "exec", dont_inherit=True)
    if inline:
        return
    tree = ast.parse(source)
    # A file outside any package can have relative imports only as part of a namespace package under the root.
    relative = any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(tree))
    parts = os.path.relpath(path, "." if relative and os.path.dirname(path) == top else top or ".")[:-3].split("/")
    name = ".".join(parts[:-1] if parts[1:] and parts[-1] == "__init__" else parts)
    if len(parts) > 1 and parts[-1] != "__init__":
        importlib.import_module(".".join(parts[:-1]))
    if getattr(sys.modules.get(name), "__file__", None) == location:
        return
    if parts[-1] == "__main__":
        name += "_"
    spec = importlib.util.spec_from_file_location(name, location)
    assert spec
    module = importlib.util.module_from_spec(spec)
    work = next((index for index, node in enumerate(tree.body) if _starts_work(node)), len(tree.body))
    whole = work == len(tree.body)
    tree.body[work:] = [node for node in tree.body[work:] if isinstance(node, (ast.Import, ast.ImportFrom))]
    sys.modules.setdefault(name, module)
    loaded = False
    try:
        exec(compile(tree, location, "exec", dont_inherit=True), vars(module))
        loaded = whole
    finally:
        if not loaded and sys.modules.get(name) is module:  # whoever imports it must get all of it
            del sys.modules[name]


def _starts_work(node: ast.AST) -> bool:
    """Whether a statement acts or reads input, where a module would only define things."""
    if isinstance(node, (*_DEFINITIONS, ast.Lambda)):
        return False
    if isinstance(node, ast.If) and "__name__" in ast.dump(node.test):
        return False
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return not ast.unparse(node.value.func).startswith(("sys.path.", "site."))
    if isinstance(node, ast.While) or getattr(node, "attr", getattr(node, "id", None)) in _INPUTS:
        return True
    return any(map(_starts_work, ast.iter_child_nodes(node)))


def _describe(error: BaseException, path: str, root: str) -> Fault:
    """The fault at the deepest line that is the harness's own, so that one broken module is one fault."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    message = str(error)
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
        message = f"{error.msg} (for Python 3.{sys.version_info.minor})"
    own = [f"{name}:{line}" for name, line in places if name.startswith(root + "/") and "site-packages" not in name]
    where = own[-1] if own else path
    return where.replace(root + "/", ""), f"{type(error).__name__}: {message}".replace(root + "/", "")
