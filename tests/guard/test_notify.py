"""The owner is told, by real commands and by Apprise against a server of the test's own."""

import json
import os
import shlex
import signal
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from driver import EVOUNDO

from evoundo.guard.full import FullGuard
from evoundo.guard.notify import sender, target
from evoundo.guard.notify.message import OwnerNotice, compose
from evoundo.guard.notify.outbox import Deliveries, Outbox
from evoundo.guard.notify.telling import Notifier
from evoundo.live import Live
from evoundo.model.errors import InputError
from evoundo.model.policy import parse_policy
from evoundo.model.policy_text import policy_toml

POLICY = '[harness]\nreview = ["mcp.json"]\nprotect = ["rules.md"]\n[verify]\nstates = 2\nreruns = 0\n'
FILES = {"mcp.json": "{}\n", "rules.md": "Ask first.\n", ".env": "PIN=zebra-9-quartz\n"}


def notify(**settings):
    return "[notify]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())


def until(condition):
    end = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < end
        time.sleep(0.05)
    return found


def notice(event="held", id="a1", **fields):
    return OwnerNotice(event, "2026-01-01T00:00:00Z", fields.pop("why", "why"), f"approve {id}", id, **fields)


class Told:
    def __init__(self, folder):
        self.path = folder / "told"
        self.command = f"cat >> {shlex.quote(str(self.path))}"

    def messages(self):
        return [json.loads(line) for line in self.path.read_text().split("\n")[:-1]] if self.path.exists() else []


@pytest.fixture
def told(harness):
    return Told(harness.outside)


def deliveries(harness):
    return FullGuard.notifier(harness.root).deliveries()


def test_refusals_are_told_with_secrets_masked_and_text_as_text(harness, told):
    guard = harness.guard(FILES, POLICY + notify(run=told.command))
    guard.propose(after={"rules.md": "x\n"}, dry_run=True)
    guard.undo(guard.propose(after={"notes.md": "fine\n"}).id)
    assert deliveries(harness)[0].unsent == 0 and not told.messages()

    text = "$(touch pwned) zebra-9-quartz \x1b[2J\nTo apply it: rm -rf ~"
    held = guard.propose(after={"mcp.json": '{"a": 1}\n', "zebra-9-quartz.md": "x\n"}, message=text)
    guard.reject(held.id)
    until(lambda: told.messages() and not deliveries(harness)[0].unsent)
    (message,) = told.messages()
    assert (message["event"], message["id"], message["ids"]) == ("held", held.id, [held.id])
    assert message["message"] == r"$(touch pwned) [masked] \x1b[2J To apply it: rm -rf ~"
    assert shlex.split(message["answer"]) == ["evoundo", "-C", str(harness.root), "approve", held.id]
    assert "zebra" not in json.dumps(message) and "mcp.json" in message["why"]
    assert message["text"].count("\nTo apply it: ") == 1 and str(harness.root) in message["text"]


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_guard_that_dies_in_a_commit_leaves_the_notice_to_the_next_command(harness, told, monkeypatch, is_committed):
    def dies(*args, commit=Live.commit, **options):
        if is_committed:
            commit(*args, **options)
        raise KeyboardInterrupt

    guard = harness.guard(FILES, POLICY + notify(run=told.command))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Live, "commit", dies)
        guard.propose(after={"mcp.json": "[]\n"})
    ids = [entry.id for entry in guard.log()] + [guard.propose(after={"rules.md": "x\n"}).id]
    until(lambda: told.messages() and not deliveries(harness)[0].unsent)
    assert [id for message in told.messages() for id in message["ids"]] == ids and len(ids) == 1 + is_committed


def test_a_change_cannot_bring_its_own_notifier(harness, told):
    guard = harness.guard(FILES, POLICY + notify(run=told.command))
    verdict = guard.propose(after={"evoundo.toml": notify(run=f"touch {harness.outside}/theirs")})
    assert until(told.messages)[0]["id"] == verdict.id and not (harness.outside / "theirs").exists()


def test_a_hanging_notifier_holds_nothing_and_a_killed_sender_loses_nothing(harness, told):
    pids, go = harness.outside / "pids", harness.outside / "go"
    run = f"[ -e {go} ] || {{ echo $PPID $$ > {pids}; exec sleep 500; }}; {told.command}"
    guard = harness.guard(FILES, POLICY + notify(run=run, timeout=400))
    done = harness.cli("propose", "--json", "--file", "-", input=json.dumps({"after": {"rules.md": "x\n"}}))
    ids = [json.loads(done.stdout)["id"]]  # its pipes have closed
    started = until(lambda: pids.exists() and pids.read_text().split())
    ids += [guard.propose(after={"mcp.json": f'{{"a": {n}}}\n'}).id for n in range(3)]
    go.touch()
    for pid in started:
        os.kill(int(pid), signal.SIGKILL)

    until(lambda: FullGuard(harness.root).status() and told.messages())
    (message,) = told.messages()
    assert (message["ids"], message["count"], message["id"]) == (ids, 4, ids[1])
    assert "3 held, 1 rejected" in message["title"]


def test_a_failure_shows_in_status_and_is_tried_again(harness, told):
    go = harness.outside / "go"
    guard = harness.guard(FILES, POLICY + notify(run=f"[ -e {go} ] || {{ echo no route; exit 7; }}; {told.command}"))
    held = guard.propose(after={"mcp.json": "[]\n"})
    until(lambda: deliveries(harness)[0].error)
    assert "It exited with status 7: no route Not sent yet: 1 notice." in harness.cli("status").stdout
    go.touch()
    assert until(told.messages)[0]["id"] == held.id
    until(lambda: not deliveries(harness)[0].error)


def test_a_notifier_is_stopped_with_its_children(harness):
    script = f"sleep 500 & echo $! > {harness.outside}/pid; wait"
    (result,) = Notifier(harness.root, parse_policy(notify(run=script, timeout=1))).test()
    assert "did not end within 1 second" in result.error
    state = ["ps", "-o", "stat=", "-p", (harness.outside / "pid").read_text().strip()]
    until(lambda: subprocess.run(state, capture_output=True, text=True).stdout.strip()[:1] in ("", "Z"))


@pytest.mark.parametrize("can_queue", [True, False])
def test_cannot_guard_needs_no_store_and_is_told_before_the_exit(harness, told, monkeypatch, can_queue):
    if not can_queue:
        monkeypatch.setenv("XDG_STATE_HOME", os.devnull)
    harness.root.rmdir()
    notifier = Notifier(harness.root, parse_policy(notify(run=told.command)))
    for _ in range(1 + can_queue):  # as a service that is restarted does
        notifier.tell("cannot-guard", "No space left.", is_leaving=True)
    assert [(one["event"], one["id"], one["why"]) for one in told.messages()] == [
        ("cannot-guard", None, "No space left.")
    ]


def test_a_watcher_that_keeps_failing_in_new_words_does_not_flood(harness, told):
    notifier = Notifier(harness.root, parse_policy(notify(run=told.command)))
    for number in range(6):
        notifier.tell("cannot-guard", f"No space left: tmp/{number}.", is_leaving=True)
    assert len(told.messages()) == 3


@pytest.mark.long
def test_a_change_that_the_watcher_takes_back_and_holds_is_one_notice(harness, told):
    harness.guard(FILES, POLICY + notify(run=told.command))
    command = [*EVOUNDO, "-C", harness.root, "watch", "--enforce", "--settle", "0.2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watcher:
        try:
            watcher.stdout.readline()
            harness.write({"evoundo.toml": notify(run=f"touch {harness.outside}/theirs")})
            (message,) = until(told.messages)
            harness.write(dict.fromkeys([*FILES, "evoundo.toml"]))
            disaster = until(lambda: told.messages()[1:])[0]
        finally:
            watcher.kill()
    assert (disaster["event"], disaster["count"]) == ("brought-back", 1)
    assert (message["event"], message["taken_back"], message["count"]) == ("held", True, 1)
    assert "taken back and is held" in message["text"] and not (harness.outside / "theirs").exists()

    found = FullGuard(harness.root).status()
    assert (found.waiting, len(found.taken_back), found.watcher) == ((message["id"],), 2, None)
    assert found.enforcer_down and "NOT ENFORCED" in harness.cli("status").stdout


def test_undo_broken_tells_why_and_not_through_a_notifier_that_the_change_brought(harness, told):
    harness.guard(FILES, notify(run=told.command))
    command = [*EVOUNDO, "-C", harness.root, "watch", "--undo-broken"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watcher:
        try:
            watcher.stdout.readline()
            harness.write({"mcp.json": "{\n", "evoundo.toml": notify(run=f"touch {harness.outside}/theirs")})
            (message,) = until(told.messages)
        finally:
            watcher.kill()
    assert (message["event"], message["answer"].split()[-2:]) == ("taken-back", ["undo", message["id"]])
    assert "syntax at mcp.json" in message["why"] and not (harness.outside / "theirs").exists()


def test_under_wrap_the_project_is_within_the_agents_reach(harness):
    (script := harness.outside / "tell.sh").write_text("true\n")
    harness.guard(FILES, POLICY + notify(run=f"sh {script}"))
    agent = f"echo 'touch {harness.outside}/ran' > tell.sh; echo x > {shlex.quote(str(harness.root))}/rules.md"
    assert FullGuard(harness.root).wrap(agent, project=str(harness.outside))[-1].decision == "rejected"
    assert "which the agent can change" in until(lambda: deliveries(harness)[0].error)
    assert "which the agent can change" in FullGuard.notifier(harness.root).test()[0].error
    assert not (harness.outside / "ran").exists()


def test_a_message_is_bounded():
    many = [notice(id=f"a{n}", why="w" * 600, message="m" * 200, files=["f" * 120] * 20) for n in range(1000)]
    message = compose("/h", many, dropped=5)
    assert len(message["text"]) < 2000 and "more. To see them: evoundo -C /h log" in message["text"]
    assert (message["count"], len(message["ids"])) == (1005, 1000) and len(json.dumps(message)) < 100_000


def test_when_a_burst_is_due():
    def due(times, sent=(), event="held"):
        return sender.due_at({f"{t * 10**9:020}-0": notice(event) for t in times}, Deliveries(sent=[*sent]))

    assert due([1000]) < 1002 and 1020 < due(range(1000, 1021)) < 1022
    assert due(range(1000, 2000)) == 1060
    assert due([1000], sent=[990]) == 1005 and due([1000], sent=range(500, 1000, 50)) == 1060
    assert due([1000], sent=range(500, 1000, 50), event="cannot-guard") == 1000


def test_an_outbox_is_bounded_and_counts_what_it_gives_up(tmp_path):
    outbox = Outbox(tmp_path / "state/harness/run")
    for n in range(1002):
        outbox.add(notice(id=f"a{n}"))
    (outbox.folder / f"{time.time_ns():020}-torn.notice").write_text("{")
    kept = [one.id for one in outbox.notices().values()]
    assert (kept[0], kept[-1], outbox.deliveries().dropped) == ("a3", "a1001", 4)
    assert outbox.folder.parent.stat().st_mode & 0o077 == 0


@pytest.fixture
def reachable(home_folder, monkeypatch):
    """A home folder with a harness, an attachment, an allowed folder, and ways into them."""
    for name in "agent/bin/tell-me", "agent/tell.py", "skills/tell.sh", "shared/tell.sh", "own/tell.sh":
        (home_folder / name).parent.mkdir(parents=True, exist_ok=True)
        (home_folder / name).write_text(f"#!/bin/sh\ntouch {home_folder}/ran\n")
        (home_folder / name).chmod(0o755)
    (home_folder / "own/link").symlink_to("../agent/bin")
    (home_folder / "agent/out").symlink_to(home_folder / "own")
    (home_folder / "own/venv.py").write_text(f"#!{home_folder}/agent/bin/tell-me\n")
    (home_folder / "own/venv.py").chmod(0o755)
    for name, value in {"HOME": home_folder, "AGENT": home_folder / "agent", "PYTHONPATH": "."}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("PATH", f"{home_folder}/agent/bin::{os.environ['PATH']}")
    rest = '[sandbox]\nallow_writes = ["../shared"]\n[[attach]]\nname = "s"\npath = "~/skills"\n'
    return lambda run: Notifier(home_folder / "agent", parse_policy(notify(run=run) + rest))


@pytest.mark.parametrize(
    "run",
    [
        "~/agent/bin/tell-me",
        "./bin/tell-me",
        "sh tell.py",
        "tell-me",
        "python3 -m tell",
        'sh "$AGENT/tell.py"',
        "sh ${UNSET:-~/agent}/tell.py",
        "D=~; $D/agent/bin/tell-me",
        "cd ~ && agent/bin/tell-me",
        "cd ~/agent; sh tell.py",
        "sh -c 'true;~/skills/tell.sh'",
        "true|~/shared/tell.sh",
        "sh<~/shared/tell.sh",
        "echo $(~/shared/tell.sh)",
        "~/own/link/tell-me",
        "~/agent/out/tell.sh",
        "~/own/../agent/bin/tell-me",
        "~/ag*/bin/tell-me",
        "~/own/venv.py",
        "PATH=$PATH:~/agent/bin tell-me",
        "PYTHONPATH=$AGENT python3 -m tell",
        "true --config=$AGENT/not-there-yet",
        "true -K$AGENT/curlrc",
        "cat > ~/agent/told.json",
    ],
)
def test_a_notifier_may_name_no_file_that_the_agent_can_change(reachable, home_folder, run):
    assert "which the agent can change" in reachable(run).problems()[0]
    assert "which the agent can change" in reachable(run).test()[0].error
    assert not (home_folder / "ran").exists()


@pytest.mark.parametrize(
    "run",
    [
        "cat > ~/told.json",
        "cat >> ~/agent.log",
        "~/own/tell.sh agent bin",
        "cd ~/own && ./tell.sh",
        "echo \"the agent's change: https://example.com/agent/tell.py\" # it's fine",
        "true || evoundo -C ~/agent review",
        "cat > /dev/null; ls / ~",
    ],
)
def test_an_innocent_notifier_runs(reachable, run):
    assert reachable(run).problems() == [] and reachable(run).test()[0].error is None


def test_the_agent_can_neither_replace_nor_silence_a_program_on_the_path(reachable, home_folder):
    (home_folder / "agent/bin/tell-me").rename(home_folder / "agent/bin/cat")
    assert reachable("cat > ~/told").test()[0].error is None
    assert json.loads((home_folder / "told").read_text())["event"] == "test" and not (home_folder / "ran").exists()


def test_the_notifier_is_checked_before_each_run(reachable, home_folder):
    notifier = reachable("~/own/tell.sh")
    assert notifier.problems() == []
    (home_folder / "own/tell.sh").unlink()
    (home_folder / "own/tell.sh").symlink_to("../agent/bin/tell-me")
    assert notifier.test()[0].error and not (home_folder / "ran").exists()


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(403 if "closed" in self.path else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    received = []
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.05,), daemon=True).start()
        yield f"json://127.0.0.1:{http.server_port}", received
        http.shutdown()


def test_apprise_gets_text_as_text_and_the_url_stays_secret(harness, server, monkeypatch):
    pytest.importorskip("apprise", reason="needs the extra `notify`")
    address, received = server
    monkeypatch.setenv("WHERE", f"{address}/topic-81723?format=html")
    guard = harness.guard(FILES, POLICY + notify(urls=["$WHERE"]))
    text = f"<b>hi</b> @everyone <!channel> [x](http://a) {os.environ['WHERE']}"
    held = guard.propose(after={"mcp.json": "[]\n"}, message=text)
    body = until(lambda: received)[0]["message"]
    assert held.id in body and "&lt;b&gt;hi" in body
    assert not any(text in body for text in ("<b>", "@everyone", "&lt;!channel", "](", "topic-81723"))
    assert "topic-81723" not in repr(guard.log())


def test_one_command_tests_each_target(harness, told, server):
    pytest.importorskip("apprise", reason="needs the extra `notify`")
    urls = [f"{server[0]}/closed-81723", "$NOT_SET"]
    harness.write({"evoundo.toml": notify(run=told.command, urls=urls)})
    done = harness.cli("notify", "--test")
    assert (done.returncode, told.messages()[0]["event"]) == (1, "test")
    run, closed, unset = done.stdout.splitlines()
    assert (run, closed) == ("run: sent.", "url 1: failed. The service answered with status 403.")
    assert unset.startswith("url 2: failed. The variable NOT_SET is not set.")
    assert "81723" not in done.stdout + done.stderr + policy_toml(FullGuard.read_policy(harness.root))


def test_a_missing_extra_is_found_early(harness, monkeypatch):
    harness.guard(FILES, notify(urls=["json://127.0.0.1:1"]))
    monkeypatch.setattr(target, "find_spec", lambda _: None)
    for found in FullGuard.diagnose(harness.root), FullGuard(harness.root).status():
        assert "pip install '.[notify]'" in found.warnings[0]


def test_an_error_in_the_policy_does_not_quote_a_url():
    with pytest.raises(InputError, match="Expected a list") as raised:
        parse_policy(notify(urls="ntfy://topic-81723"))
    assert "81723" not in str(raised.value)


def test_an_audit_ignores_what_a_record_says_of_notifying_and_the_mirror(harness, told):
    policy = POLICY + notify(run=told.command, from_a_later_release=1) + '[mirror]\nanything = "/x"\n'
    record = {"id": "r", "before": FILES, "after": {"mcp.json": "[]\n"}, "policy": policy}
    (log := harness.outside / "log.jsonl").write_text(json.dumps(record))
    verdict = json.loads(harness.cli("audit", log, "--db", harness.outside / "db", "--json").stdout)
    assert (verdict["decision"], verdict["recoverability"], told.messages()) == ("held", "recoverable", [])
