import json
import subprocess
import sys

COMMAND = [sys.executable, "-m", "tapewise"]


def without(*modules):
    """The command line, in a Python that cannot import these."""
    hide = f"import sys; sys.modules.update(dict.fromkeys({modules!r}))"
    return [sys.executable, "-c", f"{hide}; from tapewise.cli import main; main()"]


def tapewise(*args, **options):
    """Run the command line in a process of its own."""
    return subprocess.run([*COMMAND, *map(str, args)], capture_output=True, text=True, timeout=600, **options)


def tapewise_json(*args, **options):
    return json_of(tapewise(*args, "--json", **options))


def refusal(*args, code=2, **options):
    return refusal_of(tapewise(*args, **options), code)


def json_of(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def refusal_of(done, code):
    """The message of a command that must fail cleanly."""
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr
