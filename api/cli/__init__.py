"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import gc
import sys
import threading
import warnings
from collections.abc import Callable

import typer

from tapewise.cli import (
    control,
    demo,
    doctor,
    evaluate,
    execute,
    features,
    gate,
    init,
    journal,
    record,
    run,
    serve,
    tape,
    train,
    tune,
    walk_forward,
)
from tapewise.cli.help_pages import Command, Group
from tapewise.cli.output import say
from tapewise.venue.errors import InputError, RunError

_YOUNG_OBJECTS = 20_000  # with Python's own 700, a tenth of a start goes on searching new modules for garbage
_START_S = 3.0

app = typer.Typer(
    cls=Group,
    help="Train a trading policy on a tape, then trade it with the very same fills.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
_COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Start": (init.init, demo.demo),
    "Get data": (record.record,),
    "Train": (features.features, train.train, tune.tune),
    "Judge": (evaluate.evaluate, evaluate.backtest, evaluate.compare, walk_forward.walk_forward, gate.gate),
    "Trade": (run.run, execute.execute, doctor.doctor, serve.serve),
    "Control a running daemon": (
        control.status,
        control.pause,
        control.resume,
        control.flatten,
        control.swap,
    ),
    "Try a new policy beside it": (control.challenge, control.promote, control.rollback, control.retire),
    "Read a run's journal": (journal.report, journal.export, journal.calibrate, journal.prune),
}
for job, commands in _COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=job)(command)
app.add_typer(tape.app, name="tape", rich_help_panel="Get data")
for listed in (*app.registered_commands, *tape.app.registered_commands):
    listed.cls = Command


def main() -> None:
    """Exit with 0 on success, 1 on a failed check or run, and 2 on bad input."""
    _collect_less_at_the_start()
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    try:
        app(prog_name="tapewise")
    except InputError as error:
        say(f"error: {error}")
        sys.exit(2)
    except (RunError, OSError) as error:
        say(f"error: {error}")
        sys.exit(1)


def _collect_less_at_the_start() -> None:
    """No longer, or a daemon's garbage would pile up by tens of megabytes between collections."""
    usual = gc.get_threshold()
    if usual[0] < _YOUNG_OBJECTS:
        gc.set_threshold(_YOUNG_OBJECTS)
        restoring = threading.Timer(_START_S, _restore_threshold, [usual])
        restoring.daemon = True
        restoring.start()


def _restore_threshold(usual: tuple[int, int, int]) -> None:
    if gc.get_threshold()[0] == _YOUNG_OBJECTS:  # else a user's strategy has set its own
        gc.set_threshold(*usual)
