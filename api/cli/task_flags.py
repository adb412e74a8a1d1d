"""The flags that say what a policy is to learn."""

from dataclasses import dataclass
from typing import Annotated

import typer

Quantity = Annotated[float | None, typer.Option(help="To execute: a usual parent order, in the base asset.")]
Within = Annotated[
    str | None, typer.Option(metavar="SPAN", help="To execute: the time that it has, such as 10m.")
]


@dataclass(frozen=True)
class TaskFlags:
    task: Annotated[
        str | None,
        typer.Option(
            help="position; quote, on both sides; or execute, a parent order.", show_default="position"
        ),
    ] = None
    decide_on: Annotated[
        str | None,
        typer.Option(help="trades, or any: book updates too.", show_default="trades for position, else any"),
    ] = None
    quote_size: Annotated[
        float | None,
        typer.Option(
            help="To quote: a whole quote, in the base asset.", show_default="a tenth of the position"
        ),
    ] = None
    inventory_penalty: Annotated[
        float | None,
        typer.Option(
            help="To quote: the aversion to risk, for each unit of money. 0 is none.", show_default="fitted"
        ),
    ] = None
    requote_ticks: Annotated[
        int | None,
        typer.Option(
            help="A resting order stays if its price is off by no more than this.", show_default="0"
        ),
    ] = None
    quantity: Quantity = None
    within: Within = None
