"""`tapewise run`"""

import sys
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from tapewise.cli.options import EquityOption, MismatchFlag, PolicyOption, TapeOption, VenueOption
from tapewise.cli.output import JsonFlag, print_facts, print_json, progress


def run(
    config: Annotated[Path | None, typer.Argument(help="A TOML file of settings. Flags override it.")] = None,
    tape: TapeOption = None,
    strategy: Annotated[
        str | None, typer.Option(help="hold, momentum, market-maker or module:Class.")
    ] = None,
    policy: PolicyOption = None,
    venue: VenueOption = None,
    equity: EquityOption = None,
    allow_mismatch: MismatchFlag = False,
    speed: Annotated[
        float | None, typer.Option(help="A multiple of real time.", show_default="flat out")
    ] = None,
    port: Annotated[int | None, typer.Option(help="Serve /metrics on this port. 0 takes a free one.")] = None,
    log_level: Annotated[str | None, typer.Option(help="debug adds a failing strategy's traceback.")] = None,
    log_format: Annotated[str | None, typer.Option(help="text or json.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Paper-trade a strategy or a bundle on a tape."""
    from tapewise.service.config import load_config
    from tapewise.service.daemon import open_session, run_session

    account = {name: value for name, value in (("preset", venue), ("equity", equity)) if value is not None}
    settings = load_config(
        config,
        tape=tape,
        strategy=strategy,
        policy=policy,
        allow_mismatch=allow_mismatch or None,
        venue=account or None,
        speed=speed,
        port=port,
        log_level=log_level,
        log_format=log_format,
    )
    with redirect_stdout(sys.stderr):  # a strategy may print, and stdout is for the result
        session = open_session(settings)
        with progress("Trading") as update:
            summary = run_session(session, settings, update)
    show_run(f"Paper run of {settings.strategy or settings.policy} on {settings.tape}", summary, as_json)


def show_run(title: str, summary: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(summary)
    else:
        print_facts(title, _facts(summary))


def _facts(run: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if run["stopped_by"]:
        yield "stopped", f"by {run['stopped_by']}, before the end of the tape"
    yield "trades", f"{run['trades']:,} in {run['seconds']:.1f} s"
    yield "orders", f"{run['orders']:,}" + (f", and {run['cancels']:,} cancels" if run["cancels"] else "")
    yield "fills", f"{run['fills']:,}, of which {run['maker_fills']:,} as maker"
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in run["reject_reasons"].items())
    yield "rejects", f"{run['rejects']:,}" + (f" ({reasons})" if reasons else "")
    if run["liquidations"]:
        yield "liquidations", f"{run['liquidations']:,}"
    yield "fees paid", f"{run['fees']:,.2f}"
    yield "funding paid", f"{run['funding']:,.2f}"
    start, end = run["opening_equity"], run["equity_at_mark"]
    yield "equity", f"{start:,.2f} to {end:,.2f} ({end / start - 1:+.2%})"
    held = [
        f"{qty:+,.8f}".rstrip("0").rstrip(".") + f" of {name}"
        for name, qty in run["positions"].items()
        if qty
    ]
    yield "positions", ", ".join(held) or "flat"
    yield "fills digest", run["fills_digest"]
