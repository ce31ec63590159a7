"""Spreads records over worker processes or a Dask cluster, and gives the results back in the order of the log."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from queue import LifoQueue
from typing import Any, TypeVar

from evoundo.audit.judge import AuditSettings, undecided
from evoundo.audit.record import AuditResult, Deferred, Record
from evoundo.audit.worker import DIED, AuditWorker
from evoundo.model.errors import InputError, MachineError

_T = TypeVar("_T")
_BEAT = 0.5  # seconds between batches
_MAX_WAITING = 2000  # results that may wait behind a slow record
_CONNECT_TIMEOUT = 10
_DASK_THREAD = threading.local()


@dataclass(frozen=True, slots=True)
class Pool:
    submit: Callable[[Record | Deferred], Future[AuditResult]]
    size: int  # how many records it judges at once

    def judge_all(self, jobs: Iterable[tuple[_T, Record | Deferred]]) -> Iterator[list[tuple[_T, AuditResult]]]:
        """Batches of results, each with the tag that its record came with. Reads only a little ahead of the work."""
        queue: deque[tuple[_T, Future[AuditResult]]] = deque()
        running: set[Future[AuditResult]] = set()
        pending = iter(jobs)
        last_batch, more = time.monotonic(), True
        while more or queue:
            if more and len(running) < 3 * self.size and len(queue) < _MAX_WAITING:
                if more := (job := next(pending, None)) is not None:
                    queue.append((job[0], self.submit(job[1])))
                    running.add(queue[-1][1])
            else:
                running = wait(running, _BEAT, FIRST_COMPLETED).not_done
            if not running or time.monotonic() - last_batch > _BEAT:
                batch = []
                while queue and queue[0][1].done():
                    tag, future = queue.popleft()
                    batch.append((tag, future.result()))
                last_batch = time.monotonic()
                yield batch


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def local_pool(settings: AuditSettings, jobs: int | None = None) -> Iterator[Pool]:
    workers = [AuditWorker() for _ in range(jobs or cores())]
    idle: LifoQueue[AuditWorker] = LifoQueue()
    for worker in workers:
        idle.put(worker)

    def on_idle_worker(record: Record | Deferred) -> AuditResult:
        worker = idle.get()
        try:
            return worker.judge(record, settings)
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(len(workers))
    try:
        yield Pool(lambda record: threads.submit(on_idle_worker, record), len(workers))
    finally:
        for worker in workers:
            worker.interrupt()
        threads.shutdown(cancel_futures=True)
        for worker in workers:
            worker.stop()


@contextmanager
def dask_pool(settings: AuditSettings, scheduler: str, jobs: int | None = None) -> Iterator[Pool]:
    """Dask itself moves the work of a dead worker to another one."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise MachineError("--scheduler needs Dask.", "Install EvoUndo with its `dask` extra.") from None
    try:
        client = Client(scheduler, timeout=_CONNECT_TIMEOUT, set_as_default=False)  # type: ignore[no-untyped-call]
    except (ValueError, KeyError) as error:
        raise InputError(f"{scheduler!r} is no scheduler address: {error}", "Write tcp://HOST:PORT.") from None
    except OSError:
        raise MachineError(f"No Dask scheduler answers at {scheduler}.", "Start one, or check the address.") from None

    def on_cluster(record: Record | Deferred) -> AuditResult:
        try:
            result: AuditResult = client.submit(_on_dask_worker, record, settings, pure=False).result()
        except KilledWorker:
            return undecided(record, DIED)
        except Exception as error:
            hint = "Every worker needs this release of EvoUndo. Run the same command again to resume."
            raise MachineError(f"The Dask cluster failed: {error!r}", hint) from None
        return result

    with client:
        size = jobs or _threads(client, scheduler)
        # Twice as many as the cluster can run, so that no worker waits for its next record to arrive.
        threads = ThreadPoolExecutor(jobs or 2 * size)
        try:
            yield Pool(lambda record: threads.submit(on_cluster, record), size)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)


def _on_dask_worker(record: Record | Deferred, settings: AuditSettings) -> AuditResult:
    """Each of Dask's threads keeps a process of its own, so that it has a whole core, a time limit and no neighbour."""
    worker: AuditWorker = vars(_DASK_THREAD).setdefault("worker", AuditWorker())
    return worker.judge(record, settings)


def _threads(client: Any, scheduler: str) -> int:
    try:
        client.wait_for_workers(1, timeout=6 * _CONNECT_TIMEOUT)
    except TimeoutError:
        raise MachineError(f"The Dask scheduler at {scheduler} has no workers.", "Start some first.") from None
    return int(sum(client.nthreads().values()))
