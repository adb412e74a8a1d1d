"""`tapewise init`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from tapewise.cli.output import JsonFlag, print_facts, print_json, progress, say


def init(
    folder: Annotated[Path, typer.Argument(help="Where to write.")] = Path(),
    tape: Annotated[
        Path | None,
        typer.Option(
            help="Your trades, book or candles: any file that `tape import` reads.", show_default="synthetic"
        ),
    ] = None,
    task: Annotated[
        str, typer.Option(help="position; quote, on both sides; execute, a large order; or portfolio.")
    ] = "position",
    symbol: Annotated[
        str | None, typer.Option(metavar="NAME", help="Keep one of the file's symbols.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Start a policy of your own: cut your data in two, and write commented settings and features."""
    from tapewise.venue.formatting import moment
    from tapewise.workflows.starter.folder import FILES, TAPES, write_starter

    with progress("Reading") as update:
        starter = write_starter(folder.expanduser(), task.strip().lower(), tape, symbol, update)
    if as_json:
        print_json(
            {
                "task": starter.task,
                "cut_ns": starter.cut_ns,
                "files": [str(folder / n) for n in (*FILES, *TAPES)],
            }
        )
        return
    facts = [
        ("features.toml", "what the policy sees: put your idea here"),
        ("train.toml", f"how it learns the task {starter.task}"),
        ("run.toml", "how it trades, at first against a local exchange"),
        ("past, later", f"the data before and after {moment(starter.cut_ns)}"),
    ]
    print_facts(f"Wrote {folder.expanduser().absolute()}", facts)
    config, bundle, later, report = (
        shlex.quote(str(folder.expanduser() / name))
        for name in ("train.toml", "policy.bundle", "later", "report.html")
    )
    print(f"\nNext:\n  tapewise train --config {config}")
    print(f"  tapewise evaluate {bundle} --tape {later} --report {report}")
    if starter.is_synthetic:
        say("The data is synthetic, and proves nothing about profit. For your own, pass --tape FILE.")
