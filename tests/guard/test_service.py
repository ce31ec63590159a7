"""The service file. Nothing here calls a service manager."""

import json
import os
import plistlib
import select
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from driver import run_evoundo

import evoundo
from evoundo.guard.full import FullGuard

URL = 'json://127.0.0.1:1/a"b$c\\d-81723'


@pytest.fixture
def root(home_folder, monkeypatch):
    root = home_folder / "my 100%h $HOME \"é' \\ agent"
    root.mkdir()
    (root / "evoundo.toml").write_text('[notify]\nrun = "echo ${TELL_URL}"\n')
    evoundo.Guard.init(root)
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    for name, value in {"HOME": home_folder / "a %h home", "TELL_URL": URL, "UNRELATED_KEY": "unrelated"}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("PATH", f".:/with space/%u:{os.environ['PATH']}")
    return root


def settings_of(text, key):
    return [line.removeprefix(f"{key}=") for line in text.splitlines() if line.startswith(f"{key}=")]


def test_a_unit_runs_the_watcher_with_what_it_needs(root):
    done = run_evoundo("-C", root, "service", "--systemd", "--json")
    unit, secrets = map(Path, json.loads(done.stdout)["files"])
    text = unit.read_text()
    assert unit.parent == Path.home() / ".config/systemd/user"
    command = shlex.split(settings_of(text, "ExecStart")[0].replace("%%", "%").replace("$$", "$"))
    assert command == [sys.executable, "-P", "-m", "evoundo", "-C", str(root), "watch", "--enforce"]
    assert "100%%h $$HOME" in text and '"PATH=/with space/%%u:' in text and os.environ["XDG_STATE_HOME"] in text
    assert [settings_of(text, key) for key in ("Restart", "StartLimitIntervalSec", "WorkingDirectory")] == [
        ["always"],
        ["0"],
        ["/"],
    ]
    assert "81723" not in text + done.stdout + done.stderr and "unrelated" not in text + secrets.read_text()
    read = subprocess.run(["sh", "-c", 'unset TELL_URL; . "$0"; printf %s "$TELL_URL"', secrets], capture_output=True)
    assert (read.stdout.decode(), secrets.stat().st_mode & 0o777) == (URL, 0o600)


def test_the_launch_agents_command_starts_and_stops_cleanly(root):
    (file,) = json.loads(run_evoundo("-C", root, "service", "--launchd", "--json").stdout)["files"]
    job = plistlib.loads(Path(file).read_bytes())
    environment = {"HOME": os.environ["HOME"], **job["EnvironmentVariables"]}
    with subprocess.Popen(job["ProgramArguments"], stdout=subprocess.PIPE, env=environment, cwd="/") as watcher:
        try:
            assert select.select([watcher.stdout], [], [], 60)[0] and b"Watching" in watcher.stdout.readline()
        finally:
            watcher.terminate()
    assert watcher.returncode == 0


@pytest.mark.parametrize("folder", ["with space é", "with $x %h \"'"])
def test_systemd_accepts_the_unit(root, monkeypatch, tmp_path, folder):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    (python := tmp_path / folder).symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(python))
    unit = FullGuard(root).service("systemd", write=True).files[0].path
    shutil.rmtree(root)
    environment = os.environ | {"XDG_RUNTIME_DIR": str(tmp_path)}
    done = subprocess.run(
        ["systemd-analyze", "--user", "verify", unit], env=environment, capture_output=True, text=True
    )
    assert (done.returncode, "evoundo" in done.stderr) == (0, False), done.stderr


def test_a_launch_agent_keeps_its_secrets_private(root):
    path = Path(FullGuard(root).service("launchd", write=True).files[0].path)
    job = plistlib.loads(path.read_bytes())
    assert job["ProgramArguments"][-3:] == [str(root), "watch", "--enforce"] and job["KeepAlive"] and job["RunAtLoad"]
    assert (job["EnvironmentVariables"]["TELL_URL"], path.stat().st_mode & 0o777) == (URL, 0o600)
    assert job["Label"] == path.stem and Path(job["StandardOutPath"]).parent.is_dir()


@pytest.mark.parametrize("manager", ["--systemd", "--launchd"])
def test_printing_writes_nothing_and_shows_no_secret(root, manager):
    done = run_evoundo("-C", root, "service", manager, "--print")
    assert "--enforce" in done.stdout and "TELL_URL" in done.stderr and "81723" not in done.stdout + done.stderr
    assert not Path.home().exists()


def test_each_harness_has_a_name_of_its_own(root, home_folder):
    (twin := home_folder / "other" / root.name).mkdir(parents=True)
    evoundo.Guard.init(twin)
    (link := home_folder / "link").symlink_to(root)
    first, second, same = (FullGuard(one).service("systemd", write=False).name for one in (root, twin, link))
    assert first == same != second
