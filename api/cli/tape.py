"""`tapewise tape ...`"""

from pathlib import Path

import typer

from tapewise.cli.output import JsonFlag, progress
from tapewise.cli.tape_facts import show

app = typer.Typer(help="Make, inspect and convert tapes.", no_args_is_help=True)


@app.command()
def info(tape: Path, as_json: JsonFlag = False) -> None:
    """Show what a tape holds."""
    from tapewise.replay.tape import Tape

    show(str(tape), Tape.open(tape).info(), as_json)


@app.command()
def synth(
    out: Path,
    trades: int = 100_000,
    seed: int = 0,
    signal: float = 0.0,
    symbols: int = 1,
    book: bool = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a seeded synthetic tape."""
    from tapewise.replay.synth import synthesize

    tape = synthesize(trades=trades, seed=seed, signal=signal, symbols=symbols, book=book)
    with progress("Writing") as update:
        show(str(out), tape.save(out, progress=update).info(), as_json)
