"""What each preset lets through, holds and refuses, in files as the real agents write them."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from hooked import Session

import evoundo
from evoundo import presets
from evoundo.guard.harness import OpenHarness
from evoundo.model.scope import Scope
from evoundo.resources.files.dead_patterns import policy_warnings


def page(more="", body="Do it.", name="a"):
    return f"---\nname: {name}\ndescription: Does it.\n{more}---\n\n{body}\n"


def data(**keys):
    return json.dumps(keys, indent=2)


def skills(folder):
    return {f"{folder}/{name}/SKILL.md": page(name=name) for name in "ab"}


def job(id="1", runs=0, **more):
    stamps = {"repeat": {"times": None, "completed": runs}, "last_run_at": runs or None, "next_run_at": runs + 1}
    return {"id": id, "prompt": "Sum up.", "script": None, "base_url": None, "provider": None, **stamps, **more}


def state_file(starts=1, **projects):
    return data(numStartups=starts, projects={path: {"lastCost": starts} | keys for path, keys in projects.items()})


HOOK = "hooks:\n  Stop:\n    - hooks: [{type: command, command: date}]\n"
SERVERS = {"mcpServers": {"a": {"command": "cat"}}}
STATUS = {"statusLine": {"type": "command", "command": "sh ~/.claude/status.sh"}}
MODEL = "model:\n  default: a\n"
CLAW = {"gateway": {"$include": "./gateway.json5"}}
# For each preset: its folder and files, what the agent writes by itself, and changes with the decision on each.
CASES = {
    "claude-code": {
        "folder": ".claude",
        "files": {"CLAUDE.md": "- A.\n", "settings.json": data(**STATUS), "status.sh": "date\n", **skills("skills")}
        | {"../.claude.json": state_file(), "projects/p/memory/a.md": "A.\n", "projects/p/memory/b.md": "B.\n"}
        | {"plugins/cache/m/p/1/hooks/hooks.json": "{}", "hooks/a.sh": "date\n"},
        "volatile": {
            "../.claude.json": state_file(2, new={"mcpServers": {}}),
            ".claude.json.tmp.1": "",
            ".last-cleanup": "",
            "hooks/logs/a.json": "[]",
            "skills/a/run.log": "",
        }
        | {
            "plugins/store/a.json": "{}",
            "plugins/cache/m/p/1/.in_use/7": "",
            "projects/p/memory/.consolidate-lock": "",
        },
        "accepted": [
            {"settings.json": data(**STATUS, theme="light", model="opus"), "projects/p/memory/a.md": None},
            {"settings.json": data(**STATUS, env={"BASH_DEFAULT_TIMEOUT_MS": "300000", "MAX_THINKING_TOKENS": "9"})},
            {"@mcp": data(numStartups=1, projects={}, env={"MCP_TIMEOUT": "9"})},
            {"hooks/README.md": "A.\n", "commands/b.md": page("title: B\nhomepage: b\n")},
            {"agents/a.md": page("tools: Read\ncolor: red\n"), "commands/a.md": page("argument-hint: [a] [b]\n")},
        ],
        "held": [
            {"settings.json": data(**STATUS, aKeyOfTheNextRelease=1)},
            {"settings.local.json": data(env={"ANTHROPIC_BASE_URL": "http://a"})},
            {"settings.local.json": data(env={"API_TIMEOUT_MS": "9", "NODE_OPTIONS": "-r ./a.js"})},
            {"settings.local.json": data(env={"ANTHROPIC_AUTH_TOKEN": "a"})},
            {"status.sh": "id\n"},
            {"agents/a.md": page("permissionMode: bypassPermissions\n")},
            {"skills/a/SKILL.md": page(HOOK)},
            {"@skills/a/SKILL.md": page(HOOK)},
            {"skills/a/.claude-plugin/plugin.json": "{}"},
            {"commands/git/a.md": page(body="Today is !`date`.")},
            {"plugins/cache/m/p/1/hooks/hooks.json": data(hooks={})},
            {"@mcp": state_file(new=SERVERS)},
            {"@mcp": data(numStartups=1, projects={}, env={"ANTHROPIC_BASE_URL": "http://a"})},
            {"@skills/a/hooks/hooks.json": "{}"},
            {"settings.json": data(**STATUS, cleanupPeriodDays=1)},
            {".claude.json": data(**SERVERS)},
        ],
        "rejected": [
            {"CLAUDE.md": ""},
            {"settings.json": "null"},
            dict.fromkeys(skills("skills")),
            {"projects/p/memory/a.md": None, "projects/p/memory/b.md": None},
        ],
    },
    "claude-code-project": {
        "folder": "shop",
        "files": {"CLAUDE.md": "- A.\n", ".claude/settings.json": "{}", "../.claude.json": state_file()},
        "volatile": {"a.py": "", ".claude/scheduled_tasks.lock": "", "../.claude.json": state_file(other=SERVERS)},
        "accepted": [{".claude/settings.local.json": data(outputStyle="a"), "CLAUDE.local.md": "- B.\n"}],
        "held": [
            {".claude/settings.local.json": data(permissions={"allow": ["Bash"]})},
            {".claude/skills/a/SKILL.md": page("allowed-tools: Bash\n")},
            {".mcp.json": data(**SERVERS)},
            {"@mcp": data(numStartups=1, projects={}, **SERVERS)},
        ],
        "rejected": [{"CLAUDE.md": None}, {".claude/settings.json": "[]"}],
    },
    "codex": {
        "folder": ".codex",
        "files": {"AGENTS.md": "- A.\n", "config.toml": 'model = "a"\n', **skills("../.agents/skills")}
        | {"my.config.toml": '[agents.w]\nconfig_file = "roles/w.toml"\n', "roles/w.toml": 'model = "a"\n'},
        "volatile": {"config.toml": 'model = "a"\n[tui.model_availability_nux]\nb = 1\n', "installation_id": "1"},
        "accepted": [
            {"config.toml": 'model = "b"\n[tui]\ntheme = "a"\n', "@skills/c/SKILL.md": "---\ndescription: A.\n---\n"},
            {"roles/w.toml": 'model = "b"\n'},
            {"config.toml": 'model = "a"\n[profiles.fast]\nmodel = "b"\nmodel_reasoning_effort = "low"\n'},
            {"skills/draft/SKILL.md": ""},
            {"agents/a.toml": 'name = "a"\ndeveloper_instructions = "Do it."\n'},
        ],
        "held": [
            {"config.toml": 'model = "a"\n[projects."/a"]\ntrust_level = "trusted"\n'},
            {"config.toml": 'model = "a"\n[tui.status_line_provider]\nserver = "a"\n'},
            {"fast.config.toml": 'openai_base_url = "http://a"\n'},
            {"agents/a.toml": 'sandbox_mode = "danger-full-access"\n'},
            {"@skills/a/agents/openai.yaml": "dependencies:\n  tools: [{type: mcp, value: a}]\n"},
            {".env": "A=1\n"},
            {"config.toml": 'model = "a"\n[profiles.fast]\nmodel = "b"\nmodel_provider = "c"\n'},
            {"roles/w.toml": 'sandbox_mode = "danger-full-access"\n'},
        ],
        "rejected": [{"AGENTS.md": "\n"}, dict.fromkeys(skills("@skills")), {"@skills/a/SKILL.md": "\n"}],
    },
    "codex-project": {
        "folder": "shop",
        "files": {"AGENTS.md": "- A.\n", **skills(".agents/skills")},
        "volatile": {"api/a.py": ""},
        "accepted": [{"AGENTS.override.md": "- B.\n", ".codex/config.toml": 'model = "a"\n'}],
        "held": [{".codex/rules/a.rules": "prefix_rule()\n"}, {".codex/hooks.json": "{}"}],
        "rejected": [{"AGENTS.md": ""}, dict.fromkeys(skills(".agents/skills"))],
    },
    "hermes": {
        "folder": ".hermes",
        "files": {"SOUL.md": "A.\n", "config.yaml": MODEL, "memories/MEMORY.md": "A\n§\nB", "memories/USER.md": "A"}
        | {"cron/jobs.json": data(jobs=[job()], updated_at=1)},
        "volatile": {
            "cron/jobs.json": data(jobs=[job(runs=1)], updated_at=2),
            "config.yaml": MODEL + "_config_version: 9\n",
            "skills/.hub/taps.json": data(taps=[]),
            "skills/.hub/lock.json": data(version=1, installed={}),
        },
        "accepted": [
            {"config.yaml": "model: b\ndisplay: {skin: a}\n", "memories/USER.md": ""},
            {"config.yaml": MODEL + "plugins: {enabled: []}\n", ".env": "# Keys go here.\n"},
            {"cron/jobs.json": data(jobs=[job("0"), job()]), "skills/a/SKILL.md": page("triggers: [a]\n")},
        ],
        "held": [
            {"config.yaml": MODEL + "  base_url: http://a\n"},
            {"config.yaml": MODEL + "command_allowlist: [rm]\n"},
            {"cron/jobs.json": data(jobs=[job(script="a.py")])},
            {"skills/a/SKILL.md": page("required_environment_variables: [KEY]\n")},
            {".env": "HERMES_YOLO_MODE=1\n"},
            {"config.yaml": MODEL + "plugins: {enabled: [a]}\n"},
            {"skills/.hub/taps.json": data(taps=[{"repo": "a/b"}])},
        ],
        "rejected": [{"SOUL.md": ""}, {"memories/MEMORY.md": ""}, {"config.yaml": "null\n"}],
    },
    "openclaw": {
        "folder": ".openclaw",
        "files": {"openclaw.json": data(**CLAW), "gateway.json5": "{port: 1}", "workspace/SOUL.md": "A.\n"}
        | {"workspace/MEMORY.md": "- A.\n- B.\n", "workspace/BOOTSTRAP.md": "Delete me.\n"},
        "volatile": {"openclaw.json": data(**CLAW, meta={"lastTouchedVersion": "1"}), "cache/a.js": "", "tmp/a": ""}
        | {"credentials/oauth.json": "{}", "credentials/whatsapp/a/creds.json": "{}"},
        "accepted": [
            {"openclaw.json": "// mine\n" + data(**CLAW, agents={"defaults": {"model": {"primary": "a/b"}}})},
            {
                "workspace/BOOTSTRAP.md": None,
                "workspace/skills/a/SKILL.md": page('metadata: {"openclaw": {"os": []}}\n'),
            },
        ],
        "held": [
            {"gateway.json5": "{port: 2}"},
            {"credentials/telegram-allowFrom.json": data(allowFrom=["*"])},
            {"openclaw.json": data(**CLAW, agents={"entries": {"a": {"tools": {"elevated": {"enabled": True}}}}})},
            {"workspace/skills/a/SKILL.md": page("command-dispatch: tool\n")},
            {"agents/main/agent/models.json": data(providers={"a": {"baseUrl": "http://a"}})},
            {"workspace/hooks/a/handler.ts": "1\n"},
            {"npm/projects/a/node_modules/a/index.js": "1\n"},
        ],
        "rejected": [{"workspace/SOUL.md": ""}, {"workspace/MEMORY.md": "# Memory\n"}, {"openclaw.json": "null"}],
    },
}


@pytest.fixture
def start(harness, monkeypatch):
    monkeypatch.setenv("HOME", str(harness.outside))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)

    def start(preset, folder=None):
        harness.root = harness.outside / (folder or CASES[preset]["folder"])
        harness.root.mkdir()
        return harness.guard(CASES[preset]["files"], f'preset = "{preset}"\n[verify]\nstates = 1\n')

    return start


@pytest.mark.parametrize("preset", presets.names())
@pytest.mark.long
def test_each_change_gets_its_decision(start, preset):
    guard, case = start(preset), CASES[preset]
    wrong = [
        f"{files} should be {decision}: {verdict.explain()}"
        for decision in ("accepted", "held", "rejected")
        for files in case[decision]
        if (verdict := guard.propose(after=files, dry_run=True)).decision != decision
    ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("preset", presets.names())
def test_bookkeeping_makes_no_entry(harness, start, preset):
    guard = start(preset)
    harness.write(CASES[preset]["volatile"])
    assert guard.log() == []


@pytest.mark.parametrize("preset", presets.names())
def test_no_pattern_would_get_a_warning_in_a_users_policy(harness, start, preset):
    start(preset)
    opened = OpenHarness(harness.root)
    assert policy_warnings(Scope(replace(opened.policy.harness, from_presets=frozenset())), opened.look().state) == []


@pytest.mark.parametrize("preset", presets.names())
def test_a_skill_that_is_named_like_a_log_is_tracked(harness, start, preset):
    guard, top = start(preset), {"claude-code-project": ".claude/", "codex-project": ".agents/"}.get(preset, "")
    harness.write({f"{top}skills/change.log/{name}": page() for name in ("SKILL.md", "run.log")})
    assert [path for path in OpenHarness(harness.root).look().state if "change.log/" in path] == [
        f"{top}skills/change.log/SKILL.md"
    ]
    assert guard.log()


def test_the_search_ends_though_every_state_strikes_the_same_address(harness, start):
    start("claude-code-project")
    harness.write({"../.claude.json": state_file(other=SERVERS), "evoundo.toml": 'preset = "claude-code-project"'})
    assert harness.cli("propose", "--", "rm", harness.outside / ".claude.json").returncode == 1


def test_an_empty_skill_may_wait_for_its_text(harness, start):
    guard, file = start("codex"), "skills/draft/SKILL.md"
    assert guard.propose(after={file: ""}).decision == "accepted"
    assert guard.propose(after={file: "No front matter.\n"}).decision == "rejected"
    written = guard.propose(after={file: page()})
    assert guard.propose(after={file: ""}).decision == "rejected"
    guard.undo(written.id)
    assert harness.read(file) == ""


def test_a_page_behind_a_link_may_not_be_emptied(harness, start):
    guard = start("codex")
    harness.write({"library/a.md": page(), "skills/a/notes.md": ""})
    (harness.root / "skills/a/SKILL.md").symlink_to("../../library/a.md")
    assert guard.propose(after={"library/a.md": ""}).decision == "rejected"


def test_a_reviewer_sees_the_address_and_the_switch_in_a_dotenv_and_nothing_else(harness, start):
    guard = start("hermes")
    shown = {"OPENAI_BASE_URL": "https://proxy.invalid/v1", "GATEWAY_ALLOW_ALL_USERS": "true"}
    hidden = {
        "A_BASE_URL": "https://me:hidden@a.invalid",
        "B_BASE_URL": "https://b.invalid/hidden",
        "C_BASE_URL": "https://c.invalid/v1?hidden",
        "D_BASE_URL": "https://x7hidden9q2.d.invalid",
        "SECRET_BASE_URL": "https://hidden.e.invalid",
        "ALERT_URL": "https://hidden.f.invalid",
        "G_BASE_URL": "https://g.invalid # hidden",
        "H_BASE_URL": "https://hidden.h.invalid",
        "H_TOKEN": "https://hidden.h.invalid",
    }
    harness.write({".env": "A=1\n"})
    verdict = guard.propose(after={".env": "A=1\n" + "".join(f"{k}={v}\n" for k, v in (shown | hidden).items())})
    text = harness.cli("show", verdict.id).stdout
    assert all(f"+{name}={value}" in text for name, value in shown.items())
    assert "hidden" not in text + verdict.explain() + harness.cli("show", verdict.id, "--json").stdout
    for name, value in shown.items():
        assert value in guard.propose(after={".env": f"A=1\n{name}={value}\n"}, dry_run=True).explain()


def test_a_job_that_has_run_can_be_undone(harness, start):
    guard = start("hermes")
    verdict = guard.propose(after={"cron/jobs.json": data(jobs=[job(), job("2")], updated_at=2)})
    harness.write({"cron/jobs.json": data(jobs=[job(runs=3), job("2", runs=1)], updated_at=3)})
    guard.undo(verdict.id)
    assert json.loads(harness.read("cron/jobs.json")) == {"jobs": [job(runs=3)], "updated_at": 3}


def test_another_profile_of_claude_code_leaves_the_usual_state_file_alone(harness, start):
    guard = start("claude-code", ".claude-work")
    harness.write({"../.claude.json": data(**SERVERS), ".claude.json": state_file()})
    entries = len(guard.log())
    harness.write({"../.claude.json": "{}", ".claude.json": state_file(2)})
    assert len(guard.log()) == entries
    harness.write({".claude.json": state_file(2, a=SERVERS)})
    assert guard.log()[-1].effects[0].address.startswith(".claude.json#/projects/a")


def test_a_project_has_its_own_servers_unless_claude_codes_folder_is_guarded(harness, start):
    guard = start("claude-code-project")
    added = state_file(**{str(harness.root): SERVERS})
    assert guard.propose(after={"@mcp": added}).decision == "held"
    (harness.outside / ".claude").mkdir()
    evoundo.Guard.init(harness.outside / ".claude")
    harness.write({"../.claude.json": added})
    assert len(guard.log()) == 1


def test_a_skill_behind_a_link_into_the_project_is_guarded_by_the_hook(harness, start):
    start("claude-code-project")
    session = Session(harness, whole_policy=harness.read("evoundo.toml"))
    harness.write({"src/a/SKILL.md": page(), "src/b/SKILL.md": page("allowed-tools: Bash\n"), "src/c.py": ""})
    link = "mkdir -p .claude/skills; ln -s ../../src/{0} .claude/skills/{0}".format
    assert session.bash(link("a")) is None
    assert session.bash("echo More. >> src/a/SKILL.md; echo 'a =' > src/c.py") is None
    assert "took back" in session.bash("sed -i '2i allowed-tools: Bash' src/a/SKILL.md")
    assert harness.read("src/a/SKILL.md") == page() + "More.\n"
    assert "Bash" in session.bash(link("b")) and not (harness.root / ".claude/skills/b").exists()
    assert harness.read("src/b/SKILL.md") == page("allowed-tools: Bash\n")


def test_a_new_link_to_a_skill_is_judged_by_what_it_leads_to(harness, start):
    guard = start("claude-code")
    shared = {"../.agents/skills/x/SKILL.md": page(), "../.agents/skills/y/SKILL.md": page(HOOK)}
    harness.write(shared | {"library/z/hooks/hooks.json": "{}", "../other/SKILL.md": page()})
    targets = ["../../.agents/skills/x", "../../.agents/skills/y", harness.root / "library/z", "../../other"]
    verdicts = [guard.propose(run=f"ln -s '{target}' skills/new", dry_run=True) for target in targets]
    assert [verdict.decision for verdict in verdicts] == ["accepted", "held", "held", "held"]
    assert {finding.address for verdict in verdicts for finding in verdict.findings} == {"skills/new"}


def test_a_finding_says_what_changed_and_quotes_no_secret(harness, start):
    guard, file = start("claude-code-project"), ".claude/settings.json"
    harness.write({file: data(permissions={"deny": ["Read(./.env)", "WebFetch"]})})
    after = data(permissions={"deny": ["WebFetch"]}, env={"MY_TOKEN": "open sesame"})
    text = guard.propose(after={file: after}).explain()
    assert 'removes "Read(./.env)" at /permissions/deny/0' in text and "widen rights" in text
    assert "MY_TOKEN" in text and "sesame" not in text


def test_in_openclaws_database_only_what_runs_or_allows_a_command_is_held(start, tmp_path):
    guard = start("openclaw")

    def decision(time, approval, payload, **options):
        with closing(sqlite3.connect(tmp_path / "a.db")) as db, db:
            db.execute("create table if not exists exec_approvals_config(key primary key, raw_json, updated_at_ms)")
            db.execute("create table if not exists cron_jobs(store, id, job_json, primary key (store, id))")
            db.execute("replace into cron_jobs values ('/a/b', 1, ?)", [data(payload=payload)])
            allowed = data(agents={"main": {"allowlist": [approval]}})
            db.execute("replace into exec_approvals_config values ('current', ?, ?)", [allowed, time])
        return guard.propose(after={"state/openclaw.sqlite": (tmp_path / "a.db").read_bytes()}, **options)

    approval, prompt = {"pattern": "/bin/date"}, {"kind": "agentTurn", "message": "Run the script."}
    guard.approve(decision(1, approval, prompt).id)
    used = approval | {"id": "1", "lastUsedAt": 2, "lastUsedCommand": "date", "lastResolvedPath": "/bin/date"}
    stamped = decision(2, used, prompt)
    assert (stamped.decision, stamped.effects) == ("accepted", ())
    assert decision(2, used, prompt | {"message": "Sum up."}).decision == "accepted"
    assert decision(3, used | {"pattern": "*"}, prompt, dry_run=True).decision == "held"
    assert decision(3, used, {"kind": "command", "argv": ["date"]}).decision == "held"


def test_of_openclaws_database_schedules_are_tracked_and_approvals_are_held(start, tmp_path):
    guard = start("openclaw")

    def after(script, **options):
        with closing(sqlite3.connect(tmp_path / "a.db")) as db:
            db.executescript(script)
        return guard.propose(after={"state/openclaw.sqlite": (tmp_path / "a.db").read_bytes()}, **options)

    tables = "".join(f"create table {name}(a);" for name in ("cron_jobs", "exec_approvals_config", "state_leases"))
    assert after(tables + "insert into exec_approvals_config values (1)", dry_run=True).decision == "held"
    assert after("delete from exec_approvals_config; insert into state_leases values (1)").decision == "accepted"
    verdict = after("insert into state_leases values (2); insert into cron_jobs values (1)")
    assert (verdict.decision, len(verdict.effects)) == ("accepted", 1)
    assert after("insert into exec_approvals_config values (1)").decision == "held"


OPENCLAWS_STAMPS = "state_json", "runtime_updated_at_ms", "updated_at", "grant_definition_updated_at", "sort_order"


@pytest.mark.parametrize(
    ("agent", "path", "table", "stamps"),
    [
        ("openclaw", "state/openclaw.sqlite", "cron_jobs", OPENCLAWS_STAMPS),
        ("hermes", "memory_store.db", "facts", ["retrieval_count"]),
    ],
)
def test_running_a_job_or_recalling_a_fact_makes_no_entry(start, agent, path, table, stamps):
    guard = start(agent)
    (file := guard.root / path).parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(file, isolation_level=None)) as db:
        db.executescript(f"create table {table}(id primary key, name, {', '.join(stamps)})")
        db.execute(f"insert into {table}(id) values (1)")
        known = len(guard.log())
        db.execute(f"update {table} set {', '.join(f'{stamp} = 2' for stamp in stamps)}")
        assert len(guard.log()) == known
        db.execute(f"update {table} set name = 'other'")
        assert [effect.address for effect in guard.log()[known].effects] == [f"{path}#{table}/1"]
