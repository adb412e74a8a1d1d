"""Where jobs run. Only a few are handed out at a time, since each carries its stretch of the tape."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import TypeAlias

from tapewise.venue.errors import RunError
from tapewise.venue.units import whole_number
from tapewise.workflows.sweep.jobs import Job, Outcome, do
from tapewise.workflows.sweep.ray_cluster import connected_to_ray

Workers: TypeAlias = Callable[[Iterator[Job]], Iterator[Outcome]]

_RESUME = "Repeat the command to go on from the jobs that finished"


def choose_workers(ray_address: str | None, count: int | None) -> Workers:
    count = None if count is None else whole_number(count, "--workers", 1, 4_096)
    return partial(_on_ray, ray_address, count) if ray_address else partial(_in_processes, count)


def _in_processes(count: int | None, jobs: Iterator[Job]) -> Iterator[Outcome]:
    count = count or os.cpu_count() or 1
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _follow_parent)
    try:
        yield from _as_finished((pool.submit(do, job) for job in jobs), count)
    except BrokenProcessPool:
        raise RunError(f"a worker process died, perhaps for lack of memory. {_RESUME}") from None
    finally:
        for worker in list(pool._processes.values()):  # or an interrupt would wait for their jobs to end
            worker.kill()
        pool.shutdown(cancel_futures=True)


def _on_ray(address: str, count: int | None, jobs: Iterator[Job]) -> Iterator[Outcome]:
    with connected_to_ray(address) as ray:
        task = ray.remote(num_cpus=1)(do)
        count = count or max(int(ray.cluster_resources().get("CPU", 1)), 1)
        try:
            yield from _as_finished((task.remote(job).future() for job in jobs), count)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError as error:
            raise RunError(f"Ray lost a job: {error}. {_RESUME}") from None


def _as_finished(submissions: Iterator[Future[Outcome]], count: int) -> Iterator[Outcome]:
    running: set[Future[Outcome]] = set()
    while True:
        while len(running) < count and (submitted := next(submissions, None)):
            running.add(submitted)
        if not running:
            return
        finished, running = wait(running, return_when=FIRST_COMPLETED)
        yield from (future.result() for future in finished)


def _follow_parent() -> None:
    """A worker leaves interrupts and stdout to its parent, and ends when that is killed."""
    parent = multiprocessing.parent_process()
    assert parent is not None

    def exit_with_parent() -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)
    threading.Thread(target=exit_with_parent, daemon=True).start()
