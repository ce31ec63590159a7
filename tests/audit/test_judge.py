import json

import pytest
from audit.logs import AFTER, BEFORE, edit, judged, kinds
from driver import probe

from evoundo.audit.judge import AuditSettings, capped
from evoundo.audit.record import Record
from evoundo.model.change import Effect
from evoundo.model.policy import SandboxSettings, VerifySettings, parse_policy
from evoundo.resources.inodes import state_of

PATCH = "--- a/config.yaml\n+++ b/config.yaml\n@@ -1,2 +1,2 @@\n-retries: 3\n+retries: 5\n timeout: 30\n"
FORMS = [{"after": AFTER}, {"patch": PATCH}, {"run": "sed -i 's/retries: 3/retries: 5/' config.yaml"}]


@pytest.mark.parametrize("form", FORMS)
def test_a_change_is_verified_only_with_its_pre_image(form):
    result = judged({"id": "a", "message": "raise retries", "before": BEFORE, **form})
    verdict = result.verdict
    assert (verdict.id, verdict.message, verdict.recoverability, verdict.later) == (
        "a",
        "raise retries",
        "recoverable",
        None,
    )
    assert [effect.address for effect in verdict.effects] == ["config.yaml#/retries"]
    assert verdict.states.passed == (7 if "run" in form else 6) and "+retries: 5" in result.diff
    blind = judged({"id": "a", **form})
    assert (blind.verdict.recoverability, kinds(blind)) == ("unknown", ["missing-evidence"])


@pytest.mark.parametrize(
    ("now", "conflicts"), [("retries: 5\ntimeout: 9\n", []), ("retries: 8\n", ["8"]), (BEFORE["config.yaml"], [])]
)
def test_later_says_whether_the_undo_still_works(now, conflicts):
    result = judged(edit("a", later={"config.yaml": now}))
    assert (result.verdict.recoverability, result.verdict.later) == (
        "recoverable",
        "conflict" if conflicts else "clean",
    )
    assert [conflict.now for conflict in result.conflicts] == conflicts


def test_an_undo_that_would_now_fail_a_check_is_a_conflict():
    policy = probe("test ! -e needs-five || grep -q 5 config.yaml")
    assert judged(edit("a", policy=policy, later={"other": ""})).verdict.later == "clean"
    assert judged(edit("a", policy=policy, later={"needs-five": ""})).verdict.later == "conflict"


def test_an_undo_that_only_gives_up_a_better_score_is_no_conflict():
    policy = probe("sed -n s/retries/score/p config.yaml", keep_score=True)
    assert judged(edit("a", policy=policy, later={"other": ""})).verdict.later == "clean"


def test_a_record_cannot_open_the_sandbox(harness):
    policy = f'[sandbox]\nbackend = "copy"\nallow_writes = [{json.dumps(str(harness.outside))}]\n'
    result = judged({"id": "a", "before": BEFORE, "policy": policy, "run": f"touch {harness.outside}/x; :"})
    assert (result.verdict.recoverability, kinds(result)) == ("irreversible", ["outside-write"])
    assert not (harness.outside / "x").exists()


def test_a_record_may_ask_for_less_work_but_not_for_more():
    policy = parse_policy("[verify]\nstates = 9999\nreruns = 2\ntimeout = 1e9\n[sandbox]\nmemory_mb = 99999")
    assert (capped(policy).verify, capped(policy).sandbox) == (VerifySettings(reruns=2), SandboxSettings())
    assert capped(policy, 80).verify.states == 80
    assert judged(edit("a", policy="[verify]\nstates = 4"), AuditSettings()).verdict.states.tried == 4


@pytest.mark.parametrize("before", [{".env": "DB=hunter2hunter2\n"}, None])
def test_secrets_are_masked_everywhere(before):
    after = {".env": "DB=Tr0ub4dor-and-3\n", "notes.md": "It is Tr0ub4dor-and-3.\n"}
    record = {"id": "ghp_" + "A1" * 18, "message": "Tr0ub4dor-and-3 now", "before": before, "after": after}
    result = judged(record | {"later": {".env": "DB=correct-horse-9\n"}})
    assert result.verdict.message == "[masked] now"
    assert not any(secret in repr(result) for secret in ("hunter2", "Tr0ub4dor", "correct-horse", "A1A1"))


@pytest.mark.parametrize(
    "form",
    [{"run": "echo DB=Tr0ub4dor-3 >> ./.env"}, {"patch": "--- a/.env\n+++ b/.env\n@@ -0,0 +1 @@\n+DB=Tr0ub4dor-3\n"}],
)
def test_secrets_are_masked_in_a_change_that_was_never_applied(form):
    result = judged({"id": "a", "message": "set Tr0ub4dor-3", **form})
    assert "DB=[masked]" in result.diff and "Tr0ub4dor" not in repr(result)


def shown(text, *addresses, title="a call"):
    effects = [Effect(address, "modified") for address in addresses]
    result = judged(Record.static("a", "line 1", [], message=title, effects=effects, diff=text))
    return "\n".join([result.verdict.message, *(effect.address for effect in result.verdict.effects), result.diff])


@pytest.mark.parametrize(("text", "address"), [
    ("*** Add File: .gitignore\n+.env\n+node_modules/\n*** Add File: AGENTS.md\n+Model: Sonnet-large", "AGENTS.md"),
    ("*** Add File: .env\n+DEBUG=1\n*** Add File: docs/SETUP.md\n+Model: Sonnet-large", "docs/SETUP.md"),
    ("source .env && PYTHONPATH=src/my_app MODEL=gpt-4o-mini pytest", "pytest"),
    ("echo AGENT=night-owl >> .env; mkdir agents/night-owl", "agents/night-owl"),
    ("SSH_KEY=~/.ssh/id_ed25519 deploy --credentials config/Prod.json", "deploy"),
    ('curl -H "Authorization: Bearer $TOKEN" -u me:$PASS -d @a.json example.com', "example.com"),
    ("+const apiKey = process.env.API_KEY", "a.js"),
    ("rm docs/sk-learn-notes-for-2026.md", "docs/sk-learn-notes-for-2026.md"),
    ("echo 'deb mirror-2 main' | sudo tee list; echo user1:x | tee /etc/passwd; mysql --port 3306", "list"),
])  # fmt: skip
def test_a_name_is_no_secret(text, address):
    assert shown(text, address, title=f"edit {address}") == f"edit {address}\n{address}\n{text}"


@pytest.mark.parametrize("text", [
    "*** Add File: a.md\n+see {0}\n*** Update File: app/.env\n+DB={0}",
    "cat > $APP/.env <<EOF\ndb: {0}\nEOF",
    """python -c 'open(".env", "a").write("DB={0}")'""",
    'curl -d "{{\\"password\\": \\"{0}\\"}}"',
    """curl -d '{{"password": "{0}"}}'""",
    "curl -s -u me:{0} example.com",
    "git clone https://me:{0}@example.com/a",
    'curl example.com \\\n  -u "me:abcd {0} efgh"',
    "echo '{0}' | sudo -k -S ./install.sh",
    "printf '%s' {0} | docker login -u me --password-stdin",
    'vault unlock --raw 2>&1 <<< "{0}"',
    "child.expect('Password:', timeout=9)\nchild.sendline('{0}')",
    "auth = b64encode(b'me@example.com:{0}')",
    'requests.get(url, auth=("me", "{0}"))',
    'curl -H "Authorization: Token {0}" example.com',
    'echo "{0}" | agent gateway setup',
    "printf '%s\n' '{0}' | sudo -S true",
    "mysql -u root -p{0} shop",
    "redis-cli -p 7000 -a {0} get mood",
])  # fmt: skip
def test_a_secret_stays_masked_in_a_call_and_in_a_title_that_cuts_it(text):
    text = text.format("q7Vx2mPz9Lk4")
    assert "q7Vx" not in shown(text, title=text[: text.index("2mPz")] + " …")


def test_a_password_that_is_also_a_folders_name_is_masked_only_where_it_is_the_password():
    before = {".env": "DB_PASSWORD=postgres\n"}
    result = judged({"id": "a", "before": before, "after": {".env": "", "postgres/init.sql": "-- start\n"}})
    assert "postgres/init.sql" in [effect.address for effect in result.verdict.effects]
    assert "DB_PASSWORD=[masked]" in result.diff


def test_a_history_offers_each_file_that_a_change_deleted_but_none_that_it_moved():
    before, after = state_of({"a.md": b"gone\n", "b.md": b"moved\n"}), state_of({"c.md": b"moved\n"})
    assert judged(Record("a", "commit a", before=before, after=after)).context.salvage == ("a.md",)


def test_a_bug_costs_one_record(monkeypatch):
    monkeypatch.setattr("evoundo.planner.diff", lambda *_: 1 / 0)
    result = judged(edit("a", message="kept"))
    assert (result.verdict.recoverability, result.verdict.message) == ("unknown", "kept")
    assert "ZeroDivisionError" in result.verdict.findings[0].message


def test_a_ready_made_check_of_a_log_does_not_see_the_auditors_variables(monkeypatch):
    monkeypatch.setenv("PROGRAM", "no-such-program")
    after = {"mcp.json": '{"mcpServers": {"a": {"command": "/bin/$PROGRAM"}}}'}
    record = {"id": "a", "before": {"mcp.json": "{}"}, "after": after, "policy": '[[probes]]\nuse = "references"\n'}
    assert kinds(judged(record)) == []
