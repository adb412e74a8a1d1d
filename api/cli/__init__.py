"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import gc
import sys
import threading
import warnings

import typer

from tapewise.cli import (
    control,
    demo,
    doctor,
    evaluate,
    execute,
    features,
    gate,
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
app.command()(demo.demo)
app.command()(features.features)
app.command()(train.train)
app.command()(tune.tune)
app.command()(evaluate.evaluate)
app.command()(evaluate.backtest)
app.command()(evaluate.compare)
app.command()(walk_forward.walk_forward)
app.command()(run.run)
app.command()(execute.execute)
app.command()(doctor.doctor)
app.command()(gate.gate)
app.command()(serve.serve)
app.command()(record.record)
for command in (
    control.status,
    control.pause,
    control.resume,
    control.flatten,
    control.swap,
    control.challenge,
    control.promote,
    control.rollback,
    control.retire,
):
    app.command(rich_help_panel="A running daemon")(command)
for reader in (journal.report, journal.export, journal.calibrate, journal.prune):
    app.command(rich_help_panel="A run's journal")(reader)
app.add_typer(tape.app, name="tape")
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
