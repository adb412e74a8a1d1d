"""Flags that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

TapeOption = Annotated[Path | None, typer.Option(help="A tape, or any file that `tape import` reads.")]
PolicyOption = Annotated[Path | None, typer.Option(help="A bundle, as `train` writes.")]
BuilderOption = Annotated[
    str | None, typer.Option(metavar="FILE.py:CLASS", help="An observation builder of your own.")
]
VenueOption = Annotated[
    str | None,
    typer.Option(
        help="A preset or a TOML profile.", show_default="a bundle's own, or binance_um_futures; on bars spot"
    ),
]
EquityOption = Annotated[
    float | None, typer.Option(help="The opening balance.", show_default="10000; on bars 1000000")
]
MismatchFlag = Annotated[
    bool,
    typer.Option("--allow-mismatch", help="Only warn when the market or venue differs from the bundle's."),
]
ReportOption = Annotated[Path | None, typer.Option(help="Write an HTML report to this file.")]
TrialsOption = Annotated[
    int, typer.Option(help="How many variants you have tried in all. An edge must survive that many.")
]
RequireEdgeFlag = Annotated[
    bool, typer.Option("--require-edge", help="Exit with 1 unless the verdict is edge.")
]
