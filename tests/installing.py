"""Builds small wheels and npm tarballs, and installs them with the real pip, uv and npm, offline."""

import hashlib
import io
import json
import shlex
import shutil
import subprocess
import tarfile
import zipfile
from base64 import b64encode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import evoundo


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def wheel(folder, name, version="1.0", requires=(), files=None, extras=()):
    """It has a module and a script of its own name."""
    info = f"{name}-{version}.dist-info"
    lines = [*(f"Provides-Extra: {one}" for one in extras), *(f"Requires-Dist: {one}" for one in requires)]
    contents = {
        f"{name}/__init__.py": f"def main():\n    print({name!r}, {version!r})\n",
        **(files or {}),
        f"{info}/METADATA": "\n".join(["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *lines, ""]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
    }
    digests = {path: urlsafe_b64encode(hashlib.sha256(text.encode()).digest()) for path, text in contents.items()}
    rows = [f"{path},sha256={digests[path].decode().rstrip('=')},{len(text)}\n" for path, text in contents.items()]
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for path, text in {**contents, f"{info}/RECORD": "".join([*rows, f"{info}/RECORD,,\n"])}.items():
            archive.writestr(path, text)


def tarball(name, version="1.0.0", **fields):
    """Its package.json and its bytes. It has a program of its own name."""
    about = {"name": name, "version": version, "bin": {name.rpartition("/")[2]: "index.js"}, **fields}
    files = {"package.json": json.dumps(about), "index.js": f"#!/usr/bin/env node\nconsole.log('{name} {version}')\n"}
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return about, data.getvalue()


def npm_registry(packages):
    """A server on a free local port, which the caller runs."""
    pages = {}

    class Pages(BaseHTTPRequestHandler):
        def do_GET(self):
            page = pages.get(self.path.lower().replace("%2f", "/"))
            self.send_response(200 if page else 404)
            self.end_headers()
            self.wfile.write(json.dumps(page).encode() if isinstance(page, dict) else page or b"")

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Pages)
    for about, data in packages:
        name, version = about["name"], about["version"]
        pages[path := f"/{name}/-/{version}.tgz"] = data
        integrity = f"sha512-{b64encode(hashlib.sha512(data).digest()).decode()}"
        page = pages.setdefault(f"/{name}", {"name": name, "versions": {}})
        dist = {"tarball": f"http://127.0.0.1:{server.server_port}{path}", "integrity": integrity}
        page["versions"][version], page["dist-tags"] = {**about, "dist": dist}, {"latest": version}
    return server


class Project:
    """A guarded folder in which commands run for real, each as an entry of the journal."""

    def __init__(self, harness, files, start="true", policy="[verify]\nstates = 8\n"):
        self.harness = harness
        harness.write(files)
        self.run(start)
        self.guard = harness.guard({}, policy)

    def run(self, command):
        done = subprocess.run(command, shell=True, cwd=self.harness.root, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout

    def entry(self, command):
        self.run(command)
        return self.guard.log()[-1]

    def accept(self, command):
        verdict = self.guard.propose(run=command)
        assert (verdict.decision, verdict.findings) == ("accepted", ()), verdict.findings
        return verdict

    def conflict(self, entry, **how):
        before = self.harness.tree()
        with pytest.raises(evoundo.Conflict) as raised:
            self.guard.undo(entry.id, **how)
        assert self.harness.tree() == before
        return raised.value

    def has(self, path):
        return (self.harness.root / path).exists() or (self.harness.root / path).is_symlink()


def summaries(entry):
    return [effect.summary for effect in entry.effects if effect.summary]


def quoted(path):
    return shlex.quote(str(path))
