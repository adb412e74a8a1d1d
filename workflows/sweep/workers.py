"""Where jobs run: in local processes, or on Ray. Their setting goes to each worker or node once."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, TypeAlias

from tapewise.venue.errors import RunError
from tapewise.venue.units import whole_number
from tapewise.workflows.sweep.ray_cluster import connected_to_ray
from tapewise.workflows.sweep.setting import Setting

# It calls a function with the setting and each job, and gives the results as they come.
Pool: TypeAlias = Callable[[Callable[[Setting, Any], Any], Iterable[Any]], Iterator[Any]]
Workers: TypeAlias = Callable[[Setting], AbstractContextManager[Pool]]

_RESUME = "Repeat the command to go on from the jobs that finished"
_RETRIES = 10  # of a job whose worker or node was lost
_held: list[Setting] = []  # in a worker process


def choose_workers(ray_address: str | None, count: int | None) -> Workers:
    count = None if count is None else whole_number(count, "--workers", 1, 4_096)
    return partial(_on_ray, ray_address, count) if ray_address else partial(_in_processes, count)


@contextmanager
def _in_processes(count: int | None, setting: Setting) -> Iterator[Pool]:
    most = count or os.cpu_count() or 1
    pool = ProcessPoolExecutor(most, multiprocessing.get_context("spawn"), _start_worker, (setting,))
    try:
        yield lambda do, jobs: _as_finished((pool.submit(_with_held, do, job) for job in jobs), lambda: most)
    except BrokenProcessPool:
        raise RunError(f"a worker process died, perhaps for lack of memory. {_RESUME}") from None
    finally:
        for worker in list(pool._processes.values()):  # or an interrupt would wait for their jobs to end
            worker.kill()
        pool.shutdown(cancel_futures=True)


@contextmanager
def _on_ray(address: str, count: int | None, setting: Setting) -> Iterator[Pool]:
    with connected_to_ray(address) as ray:
        stored = ray.put(setting.portable())  # a node fetches it once, and its workers map the same memory

        def run(do: Callable[[Setting, Any], Any], jobs: Iterable[Any]) -> Iterator[Any]:
            task = ray.remote(num_cpus=1, max_retries=_RETRIES)(do)
            submissions = (task.remote(stored, job).future() for job in jobs)
            return _as_finished(
                submissions, lambda: count or max(int(ray.cluster_resources().get("CPU", 1)), 1)
            )

        try:
            yield run
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError as error:
            raise RunError(f"Ray lost a job: {error}. {_RESUME}") from None


def _as_finished(submissions: Iterator[Future[Any]], most: Callable[[], int]) -> Iterator[Any]:
    running: set[Future[Any]] = set()
    while True:
        while len(running) < most() and (submitted := next(submissions, None)):
            running.add(submitted)
        if not running:
            return
        finished, running = wait(running, return_when=FIRST_COMPLETED)
        yield from (future.result() for future in finished)


def _with_held(do: Callable[[Setting, Any], Any], job: Any) -> Any:
    return do(_held[0], job)


def _start_worker(setting: Setting) -> None:
    """A worker leaves interrupts and stdout to its parent, and ends when that is killed."""
    parent = multiprocessing.parent_process()
    assert parent is not None

    def exit_with_parent() -> None:
        parent.join()
        os._exit(1)

    _held.append(setting)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)
    threading.Thread(target=exit_with_parent, daemon=True).start()
