import gzip
import json
import os
import signal
import socket
import subprocess
import time
from functools import partial
from pathlib import Path

import pytest
from audit.logs import BEFORE, QUICK, audit, edit, kinds, lines, rows, write_log
from driver import EVOUNDO, run_evoundo

from evoundo.audit import database, pool
from evoundo.audit.judge import AuditSettings
from evoundo.audit.readers.native import parse_record
from evoundo.audit.readers.sources import find_sources
from evoundo.audit.record import Deferred
from evoundo.audit.run import Audit
from evoundo.audit.worker import AuditWorker
from evoundo.model.errors import MachineError

ONE_RUN = "[verify]\nstates = 2\nreruns = 0\n"


def blind(id, **fields):
    """A record with no pre-image, which is judged at once."""
    return {"id": id, "run": "rm tools.py", **fields}


def slow(id, seconds):
    return {"id": id, "before": BEFORE, "run": f"sleep {seconds}; echo 1 > new", "policy": ONE_RUN}


def start(*args):
    return subprocess.Popen([*EVOUNDO, "audit", "--json", *map(str, args)], stdout=subprocess.PIPE, text=True)


def children(process):
    return [
        int(pid) for file in Path(f"/proc/{process.pid}/task").glob("*/children") for pid in file.read_text().split()
    ]


def has_ended(pid, within=10):
    deadline = time.monotonic() + within
    while time.monotonic() < deadline:
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z"):
                return True
        except OSError:
            return True
        time.sleep(0.05)
    return False


@pytest.fixture
def file(tmp_path):
    return tmp_path / "audit.duckdb"


def test_the_same_seed_gives_the_same_verdicts_whatever_the_jobs(tmp_path):
    wrong = {"undo": "printf 'retries: 3\\ntimeout: 30\\n' > config.yaml"}
    log = write_log(
        tmp_path / "log", [edit("wrong", **wrong), *(edit(n, after={f"{n}.md": "- a\n"}) for n in range(5))]
    )
    one, three = (audit(tmp_path / f"{jobs}.duckdb", log, jobs=jobs) for jobs in (1, 3))
    assert one == three and one[0].verdict.supplied_undo == "failed"
    assert [result.verdict.id for result in one] == ["wrong", *"01234"]


def test_a_second_audit_replaces_the_first_and_both_can_be_read(tmp_path, file):
    count = "SELECT (SELECT count(*) FROM verdicts), (SELECT count(*) FROM findings)"
    log = write_log(tmp_path / "log", [blind("a"), blind("a"), blind("b")])
    audit(file, log)
    audit(file, log.rename(tmp_path / "moved"), settings=AuditSettings(seed=7))
    assert rows(file, count) == [(3, 3)]
    audit(file, write_log(tmp_path / "moved", [blind("a", message="new")]))
    audit(file, write_log(tmp_path / "other", [blind("a", message="another log's")]))
    assert rows(file, count) == [(2, 2)]
    assert rows(file, "SELECT run, count(*) FROM all_verdicts GROUP BY run ORDER BY run") == [
        (1, 3),
        (2, 3),
        (3, 1),
        (4, 1),
    ]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.long
def test_a_killed_audit_leaves_no_worker_and_resumes(tmp_path, file, how):
    log = write_log(tmp_path / "log", [blind("a"), blind("b"), slow("stuck", 50)])
    with start(log, "--db", file, "--jobs", 1) as process:
        first = [json.loads(process.stdout.readline()) for _ in "ab"]
        workers = children(process)
        process.send_signal(how)
    assert workers and all(map(has_ended, workers))
    assert "Run 1 is not finished" in run_evoundo("report", "--db", file).stdout
    write_log(log, [blind("a"), blind("b"), blind("c")])
    done = run_evoundo("audit", log, "--db", file, "--json")
    assert "Resumed run 1 after 2 records" in done.stderr
    assert [json.loads(line) for line in done.stdout.splitlines()][:2] == first
    assert rows(file, "SELECT run, id FROM all_verdicts ORDER BY position") == [(1, "a"), (1, "b"), (1, "c")]


@pytest.mark.parametrize(("second", "seed", "resumed"), [("b", 0, 3), ("changed", 0, 1), ("b", 1, 0)])
def test_a_run_resumes_only_as_far_as_nothing_has_changed(tmp_path, file, second, seed, resumed):
    log = write_log(tmp_path / "log", map(blind, "abc"))
    with pool.local_pool(QUICK, 1) as workers, database.connect(file, write=True) as db:
        results = Audit(db, find_sources([log]), QUICK).results(workers)
        assert [next(results).verdict.id for _ in "abc"] == list("abc")
        write_log(log, map(blind, ["a", second, "c"]))
        again = Audit(db, find_sources([log]), AuditSettings(seed, QUICK.states))
        assert len(list(again.results(workers))) == 3 and again.resumed == resumed
    assert rows(file, "SELECT id FROM verdicts ORDER BY position") == [("a",), (second,), ("c",)]


def test_the_record_of_a_killed_worker_is_judged_again(tmp_path, file):
    log = write_log(tmp_path / "log", [blind("a"), slow("b", 1.5), blind("c")])
    with start(log, "--db", file, "--jobs", 1) as process:
        process.stdout.readline()
        os.kill(children(process)[0], signal.SIGKILL)
        assert [json.loads(line)["recoverability"] for line in process.stdout] == ["recoverable", "unknown"]
    assert process.returncode == 0


@pytest.mark.parametrize(("load", "kind"), [(partial(os._exit, 9), "failed"), (partial(time.sleep, 60), "timeout")])
def test_a_record_that_kills_or_hangs_its_worker_is_unknown(load, kind):
    worker = AuditWorker(time_limit=1 if kind == "timeout" else 60)
    try:
        result = worker.judge(Deferred("poison", "line 1", "why", load, ""), QUICK)
    finally:
        worker.stop()
    assert (result.verdict.recoverability, result.verdict.message, kinds(result)) == ("unknown", "why", [kind])


def test_the_run_reads_only_a_little_ahead():
    numbers = iter(range(10_000))
    with pool.local_pool(QUICK, 1) as workers:
        stuck = Deferred("stuck", "", "", partial(time.sleep, 60), "")
        jobs = ((n, parse_record(blind(n)) if n else stuck) for n in numbers)
        assert next(workers.judge_all(jobs)) == []
    assert next(numbers) < 10


def test_stdin_is_a_log_and_the_current_folder_is_not_imported(tmp_path):
    (tmp_path / "pickle.py").write_text("raise SystemExit(9)")
    script = Path(EVOUNDO[0]).with_name("evoundo")
    packed = gzip.compress(lines([blind("a"), blind("b", message="\udc80 half")]).encode())
    command = [script, "audit", "-", "--json", "--fail-on", "unknown"]
    done = subprocess.run(command, input=packed, capture_output=True, cwd=tmp_path)
    found = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(v["id"], v["message"], v["findings"][0]["kind"]) for v in found] == [
        ("a", "", "missing-evidence"),
        ("b", "\\udc80 half", "missing-evidence"),
    ]
    assert done.returncode == 1 and (tmp_path / "evoundo-audit.duckdb").stat().st_mode & 0o77 == 0


@pytest.mark.long
def test_dask_gives_the_same_verdicts_though_a_worker_is_killed_midway(tmp_path, file):
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    log = write_log(tmp_path / "log", [blind("first"), *(slow(n, 0.3) for n in range(5))])
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, local_directory=tmp_path, **loopback) as cluster,
        start(log, "--db", file, "--scheduler", cluster.scheduler_address) as process,
    ):
        found = [process.stdout.readline()]
        busy = next(worker for worker in cluster.scheduler.workers.values() if worker.processing)
        os.kill(cluster.workers[busy.name].pid, signal.SIGKILL)
        found += process.stdout.readlines()
        assert busy.address not in cluster.scheduler.workers
    local = audit(tmp_path / "local.duckdb", log, settings=AuditSettings(), jobs=2)
    assert [json.loads(line) for line in found] == [result.to_json() for result in local]
    assert [result.verdict.recoverability for result in local[1:]] == ["recoverable"] * 5


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    pytest.importorskip("distributed", reason="needs the dask extra")
    monkeypatch.setattr(pool, "_CONNECT_TIMEOUT", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(MachineError, match=address), pool.dask_pool(QUICK, address):
            pass
