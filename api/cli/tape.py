"""`tapewise tape ...`"""

from pathlib import Path
from typing import Annotated

import typer

from tapewise.cli import tape_download, tape_import
from tapewise.cli.help_pages import Group
from tapewise.cli.output import JsonFlag, progress
from tapewise.cli.tape_facts import moment, show
from tapewise.cli.tape_output import CompressFlag, OutArgument, OverwriteFlag, prepare, save_and_show
from tapewise.venue.errors import InputError, RunError

app = typer.Typer(cls=Group, help="Make, inspect and convert tapes.", no_args_is_help=True)
app.command("import")(tape_import.import_)
app.command()(tape_download.download)

TapeArgument = Annotated[
    Path, typer.Argument(metavar="TAPE", help="A tape, or any file that `tape import` reads.")
]
_WHEN = "2024-01-31T13:45 (UTC unless it says), a count since 1970, +10m into the tape, or -1d from its end"


@app.command()
def info(tape: TapeArgument, as_json: JsonFlag = False) -> None:
    """Show what a tape holds."""
    from tapewise.replay.tape import Tape

    with progress("Reading") as update:
        facts = Tape.open(tape, progress=update).info(update)
    show(str(tape), facts, as_json)


@app.command()
def verify(tape: TapeArgument, as_json: JsonFlag = False) -> None:
    """Check every checksum, count and time order in a tape. Exit with 1 if it is damaged."""
    from tapewise.replay.tape import Tape

    try:
        with progress("Checking") as update:
            facts = Tape.open(tape, progress=update).info(update)
    except InputError as error:
        if tape.expanduser().exists():
            raise RunError(str(error)) from None
        raise
    show(f"{tape}: no damage found", facts, as_json)


@app.command("slice")
def slice_(
    tape: TapeArgument,
    out: OutArgument,
    start: Annotated[
        str | None, typer.Option(metavar="WHEN", help=f"Keep events from here: {_WHEN}.")
    ] = None,
    end: Annotated[str | None, typer.Option(metavar="WHEN", help="Keep events before here.")] = None,
    symbol: Annotated[
        str | None, typer.Option(metavar="NAME", help="Keep one symbol, by name or id.")
    ] = None,
    compress: CompressFlag = False,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Copy a span of time, or one symbol, to a new tape. The book that stood at the start comes too."""
    from tapewise.replay.lookup import find_symbol, find_time
    from tapewise.replay.tape import Tape

    prepare(out, overwrite)
    with progress("Reading") as update:
        whole = Tape.open(tape, progress=update)
    start_ns = None if start is None else find_time(whole, start, "--start")
    end_ns = None if end is None else find_time(whole, end, "--end")
    if start_ns is not None and end_ns is not None and start_ns >= end_ns:
        raise InputError(f"--start ({moment(start_ns)}) must be before --end ({moment(end_ns)})")
    chosen = whole if symbol is None else whole.select(find_symbol(whole, symbol))
    part = chosen.slice(start_ns, end_ns)
    if next(part.batches(), None) is None and (
        not len(part.funding) or next(chosen.batches(), None) is not None
    ):
        first, last = (moment(chosen.info()[key] or 0) for key in ("first_ts_ns", "last_ts_ns"))
        raise InputError(f"no events fall in that span: {tape} runs from {first} to {last}")
    save_and_show(part, out, compress, overwrite, as_json)


@app.command()
def synth(
    out: OutArgument,
    trades: Annotated[int, typer.Option(help="How many trades, over all symbols.")] = 100_000,
    seed: Annotated[int, typer.Option(help="The same seed gives the same tape.")] = 0,
    signal: Annotated[
        float, typer.Option(help="From 0 (nothing to learn) to 1 (an edge above costs).")
    ] = 0.0,
    symbols: Annotated[int, typer.Option(help="How many symbols, up to 8: BTCUSDT, ETHUSDT, ...")] = 1,
    book: Annotated[bool, typer.Option("--book", help="Add an order book of 8 levels a side.")] = False,
    market: Annotated[
        str, typer.Option(help="Or avellaneda-stoikov, for quoting. There, --signal adds informed takers.")
    ] = "crypto",
    compress: CompressFlag = False,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a seeded synthetic tape."""
    from tapewise.replay.synth import synthesize

    tape = synthesize(trades=trades, seed=seed, signal=signal, symbols=symbols, book=book, market=market)
    save_and_show(tape, out, compress, overwrite, as_json)
