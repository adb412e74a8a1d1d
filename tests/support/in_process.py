"""The command line in the test's own process, which spares the seconds that importing takes."""

import io
import json
import warnings
from contextlib import chdir, redirect_stderr, redirect_stdout
from unittest import mock

import pytest

from tapewise.cli import main


def _output(args, cwd, code):
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch("sys.argv", ["tapewise", *map(str, args)]),
        warnings.catch_warnings(),  # puts back the hook that main sets
        chdir(cwd),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as ending,
    ):
        main()
    assert ending.value.code == code, out.getvalue() + err.getvalue()
    return out.getvalue(), err.getvalue()


def output(*args, cwd):
    """What a command that must succeed prints, on stdout and on stderr."""
    return _output(args, cwd, 0)


def tapewise_json(*args, cwd):
    return json.loads(_output([*args, "--json"], cwd, 0)[0])


def refusal(*args, cwd):
    """The message of a command that must fail cleanly."""
    message = _output(args, cwd, 2)[1]
    assert "Traceback" not in message
    return message
