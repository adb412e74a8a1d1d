"""The command line in a process of its own, as in `support.cli`, but forked with the engine loaded."""

import multiprocessing
import os
import sys
import tempfile
from contextlib import contextmanager
from functools import cache
from multiprocessing import forkserver
from pathlib import Path
from subprocess import CompletedProcess
from unittest import mock

from support.cli import json_of, refusal_of


@cache
def forks():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["support.warm"])
    # The fork server takes no sys.path from us, and would skip the preload without a word.
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(paths)):
        forkserver.ensure_running()
    return context


class Command:
    def __init__(self, args, folder, cwd, env, without):
        self.log_path, self._out_path = folder / "stderr", folder / "stdout"
        self.log_path.touch()
        self._args = list(map(str, args))
        self.process = forks().Process(target=_run, args=(self._args, folder, cwd, env, without))
        self.process.start()

    def finished(self):
        self.process.join(600)
        texts = self._out_path.read_text(), self.log_path.read_text()
        return CompletedProcess(self._args, self.process.exitcode, *texts)


@contextmanager
def running(*args, cwd=".", env=None, without=()):
    """`env` adds to the environment, and `without` names modules to hide. Leaving kills it."""
    with tempfile.TemporaryDirectory() as folder:
        command = Command(args, Path(folder), Path(cwd).absolute(), os.environ | (env or {}), without)
        try:
            yield command
        finally:
            command.process.kill()
            command.process.join()


def tapewise(*args, **options):
    with running(*args, **options) as command:
        return command.finished()


def tapewise_json(*args, **options):
    return json_of(tapewise(*args, "--json", **options))


def refusal(*args, code=2, **options):
    return refusal_of(tapewise(*args, **options), code)


def _run(args, folder, cwd, env, without):
    from tapewise.cli import main

    for number, name in enumerate(("stdout", "stderr"), 1):
        os.dup2(os.open(folder / name, os.O_WRONLY | os.O_CREAT), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    assert not sys.modules.keys() & without
    sys.modules.update(dict.fromkeys(without))
    sys.argv[1:] = args
    main()
