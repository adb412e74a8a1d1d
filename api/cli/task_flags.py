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
            help="position; quote, on both sides; execute, a parent order; or portfolio, a weight a symbol.",
            show_default="position",
        ),
    ] = None
    decide_on: Annotated[
        str | None,
        typer.Option(help="trades, or any: book updates too.", show_default="any to quote or execute"),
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
    long_only: Annotated[
        bool | None, typer.Option("--long-only", help="Of a portfolio: sell nothing short.")
    ] = None
    max_leverage: Annotated[
        float | None,
        typer.Option(help="Of a portfolio: the most that its weights add up to.", show_default="1"),
    ] = None
    no_trade_band: Annotated[
        float | None,
        typer.Option(
            help="Of a portfolio: the least change to trade, in equal weights.", show_default="0.25"
        ),
    ] = None
    shared: Annotated[
        bool | None,
        typer.Option("--shared", help="One small network for all symbols, also ones that it never saw."),
    ] = None
    stop_loss_pct: Annotated[
        float | None,
        typer.Option(help="Keep a stop at the venue this far from each position's entry price."),
    ] = None
