"""What the presets say of their agents' settings. tests/agents/test_memory.py holds that against the real programs."""

import json
from dataclasses import replace

import pytest

from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.errors import InputError
from evoundo.model.policy import Location, Probe, parse_policy
from evoundo.model.state import File, State
from evoundo.stranding.declared import answer_about, declared_redirects
from evoundo.verify.checks import is_due


def state(files):
    texts = {path: text if isinstance(text, str | bytes) else json.dumps(text) for path, text in files.items()}
    return State().edit({p: File(Content(t if isinstance(t, bytes) else t.encode())) for p, t in texts.items()})


def hermes(provider="holographic", **store):
    return {"config.yaml": {"memory": {"provider": provider}, "plugins": {"hermes-memory-store": store}}}


def openclaw(**agents):
    return {"openclaw.json": {"agents": agents}}


def redirects(preset, old, new, more=""):
    return declared_redirects(state(new), state(old), parse_policy(f'preset = "{preset}"\n{more}'))


STORE = "config.yaml#/plugins/hermes-memory-store"
MOVED_WORKSPACE = openclaw(defaults={"workspace": "~/.openclaw/desk/"})
SUBAGENT = "---\nname: critic\nmemory: {}\n---\nRead the diff.\n"


@pytest.mark.parametrize(
    ("preset", "old", "new", "expected"),
    [
        ("hermes", hermes(""), hermes(), ("moved", "memory_store.db", None, "config.yaml#/memory/provider")),
        (
            "hermes",
            hermes(),
            hermes(db_path="$HERMES_HOME/f.db"),
            ("moved", "f.db", "memory_store.db", f"{STORE}/db_path"),
        ),
        ("hermes", hermes(), hermes(hrr_dim=256), ("reshaped", "memory_store.db", None, f"{STORE}/hrr_dim")),
        ("hermes", hermes(), hermes(hrr_dim=1024, db_path="~/.hermes/memory_store.db", default_trust=0.7), None),
        ("hermes", hermes(""), hermes("", db_path="f.db"), None),
        ("hermes", hermes(), hermes(""), None),
        ("hermes", hermes(), {"config.yaml": "a: ["}, None),
        (
            "openclaw",
            {},
            MOVED_WORKSPACE,
            ("moved", "desk/memory", "workspace/memory", "openclaw.json#/agents/defaults/workspace"),
        ),
        (
            "openclaw",
            {},
            {"openclaw.json": "{agents: {$include: './a.json5'}}", "a.json5": "{entries: {main: {workspace: 'desk'}}}"},
            ("moved", "desk/memory", "workspace/memory", "a.json5#/entries/main/workspace"),
        ),
        (
            "openclaw",
            openclaw(list=[{"id": "a", "default": True}, {"id": "b"}]),
            openclaw(list=[{"id": "b", "workspace": "desk"}, {"id": "a", "default": True}]),
            ("moved", "desk/memory", "workspace-b/memory", "openclaw.json#/agents/list/0/workspace"),
        ),
        ("openclaw", {}, openclaw(entries={"main": {"default": True}, "new": {}}), None),
        ("openclaw", {}, openclaw(defaults={"workspace": "~/.openclaw/workspace"}), None),
        (
            "claude-code",
            {},
            {"settings.json": '{"autoMemoryDirectory": "~/.claude/notes"}\r\n'.encode("utf-16")},
            ("moved", "notes", "projects/*/memory", "settings.json#/autoMemoryDirectory"),
        ),
        (
            "claude-code-project",
            {".claude/agents/c.md": SUBAGENT.format("project")},
            {".claude/agents/c.md": SUBAGENT.format("local")},
            (
                "moved",
                ".claude/agent-memory-local/critic",
                ".claude/agent-memory/critic",
                ".claude/agents/c.md#/memory",
            ),
        ),
        ("claude-code-project", {}, {".claude/agents/c.md": SUBAGENT.format("local")}, None),
        (
            "codex",
            {},
            {"config.toml": 'memories.version = "v2"'},
            ("moved", "memories_v2", "memories", "config.toml#/memories/version"),
        ),
        ("codex", {}, {"config.toml": 'memories.version = "v1"'}, None),
    ],
)
def test_a_setting_moves_or_reshapes_a_memory(preset, old, new, expected):
    found = [(one.kind, one.address, one.home, one.cause) for one in redirects(preset, old, new)]
    assert (found[-1] if found else None) == expected


def test_a_file_in_a_moved_folder_has_a_home_of_its_own():
    found = redirects("openclaw", {}, MOVED_WORKSPACE)
    assert answer_about("desk/memory/monday.md#Tea", found).home == "workspace/memory/monday.md#Tea"
    assert answer_about("desk/memory.txt", found) is None
    found = redirects("claude-code", {"settings.json": {"autoMemoryDirectory": "~/.claude/notes"}}, {})
    assert answer_about("projects/shop/memory/tea.md", found).home == "notes/tea.md"


def test_a_path_counts_by_where_the_harness_really_is(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    policy = parse_policy('preset = "openclaw"')
    policy = replace(policy, harness=replace(policy.harness, location=Location(root=f"{tmp_path}/other")))
    assert (
        declared_redirects(state(MOVED_WORKSPACE), State(), policy)[-1].address == f"{tmp_path}/.openclaw/desk/memory"
    )
    (tmp_path / ".openclaw").symlink_to("other")
    assert declared_redirects(state(MOVED_WORKSPACE), State(), policy)[-1].address == "desk/memory"


def test_a_policy_adds_a_memory_or_switches_one_off():
    assert redirects("openclaw", {}, MOVED_WORKSPACE, '[[memory]]\nname = "workspace"\noff = true') == []
    own = '[[memory]]\nsettings = ["bot.toml"]\nwhere = ["notes/{/user}.md", "notes/all.md"]'
    [answer] = redirects("codex", {}, {"bot.toml": 'user = "ann"'}, own)
    assert (answer.address, answer.home) == ("notes/ann.md", "notes/all.md")
    with pytest.raises(InputError, match="needs both settings and where"):
        parse_policy('[[memory]]\nname = "a"')


INCLUDING = {"a.json": {"memory": {"$include": "b.json"}}, "b.json": {"path": "x", "limit": 1}, "c.json": {"path": "y"}}


@pytest.mark.parametrize(
    ("when", "old", "edits", "expected"),
    [
        ("/a.yaml#/memory/path", {"a.yaml": "memory: {path: x}"}, {"a.yaml": "memory: {path: y}"}, True),
        ("/a.yaml#/memory/path", {"a.yaml": "memory: {path: x}"}, {"a.yaml": "memory:\n  path: x\n  n: 1"}, False),
        ("/a.yaml#/memory/path", {"a.yaml": "memory: {path: x}"}, {"a.yaml": "memory: {"}, True),
        ("/a.yaml#/memory/path", {"a.yaml": "memory: {path: x}"}, {"notes.md": "A note."}, False),
        ("/a.yaml#/memory/path", {}, {"a.yaml": "theme: dark"}, False),
        ("/a.json#/*/path", INCLUDING, {"b.json": {"path": "y", "limit": 1}}, True),
        ("/a.json#/memory/path", INCLUDING, {"b.json": {"path": "x", "limit": 2}}, False),
        ("/a.json#/memory/path", INCLUDING, {"a.json": {"memory": {"$include": "c.json"}}}, True),
        ("a.py#save", {"a.py": "def save(): 1\ndef greet(): 1\n"}, {"a.py": "def save(): 2\ndef greet(): 1\n"}, True),
        ("a.py#save", {"a.py": "def save(): 1\ndef greet(): 1\n"}, {"a.py": "def save(): 1\ndef greet(): 2\n"}, False),
    ],
)
def test_when_takes_addresses(when, old, edits, expected):
    assert is_due(Probe(when=(when,)), Change(state(old), state(old | edits))) == expected
