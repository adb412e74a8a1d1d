"""`tapewise run`"""

import sys
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from typing import Any

import typer

from tapewise.cli.flag_groups import with_flag_groups
from tapewise.cli.output import JsonFlag, print_facts, print_json, progress
from tapewise.cli.run_flags import RunFlags
from tapewise.venue.errors import InputError
from tapewise.venue.formatting import amount, counted


@with_flag_groups
def run(flags: RunFlags, as_json: JsonFlag = False) -> None:
    """Trade a strategy or a bundle: on paper, on a tape, bars or a feed; or with --live, on the exchange."""
    from tapewise.service.assembly.modes import plan_run
    from tapewise.service.daemon import run_daemon

    settings = flags.settings()
    if settings.order:
        raise InputError("the settings have a parent order: work it with `tapewise execute`")
    with redirect_stdout(sys.stderr):  # a strategy may print, and stdout is for the result
        planned = plan_run(settings, flags.live, flags.accept)
        with progress("Trading") as update:
            summary = run_daemon(planned, update)
    show_run(settings.title(flags.live), summary, as_json)
    has_failed = any(own["failure"] for own in summary["strategies"].values() if not own["challenges"])
    if summary.get("working_orders") or has_failed:
        raise typer.Exit(1)


def show_run(title: str, summary: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(summary)
    else:
        print_facts(title, _facts(summary))


def _facts(run: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if run["stopped_by"]:
        yield "stopped", f"by {run['stopped_by']}" + ("" if "feed" in run else ", before the end of the tape")
    resumed = f", after {run['resumed_at_trade']:,} before the restart" if run["resumed_at_trade"] else ""
    if "bars" in run:
        yield "bars", f"{run['bars']:,}" + (", with those before the restart" if resumed else "")
        yield "filled at", "the " + run["fill"].replace("-", " ")
    else:
        yield "trades", f"{run['trades'] - run['resumed_at_trade']:,} in {run['seconds']:.1f} s{resumed}"
    yield from account_facts(run)
    yield from strategy_facts(run)
    yield from state_facts(run)


def state_facts(run: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if run.get("working_orders"):
        orders = counted(run["working_orders"], "order")
        yield "still working", f"{orders}: check the exchange, or start again"
    if run.get("paused"):
        yield "paused", "and it stays so after a restart, until `tapewise resume`"
    if run["restriction"]:
        yield run["risk_state"].replace("_", "-"), run["risk_reason"]
        if "working_orders" in run:
            yield "to go on", f"check the account, then start with --accept {run['restriction']}"


def strategy_facts(run: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Nothing for a lone strategy that the account's figures say all of."""
    strategies = run.get("strategies", {})
    for name, own in strategies.items():
        why = own["failure"] or own["risk_reason"]
        if list(strategies) == ["main"] and not own["risk_reason"]:
            return
        role = (
            f"challenges {own['challenges']} on paper"
            if own["challenges"]
            else own["state"].replace("_", " ")
        )
        yield name, f"{role}; {own['policy']}; {own['fills']:,} fills, PnL {amount(own['pnl'])}"
        if found := own.get("comparison"):
            lead = f"lead {amount(found['lead'])} after {found['minutes']:,} minutes"
            yield "", f"{lead}; evidence {found['evidence']:.3g}, and {found['evidence_needed']:g} is enough"
            if found["is_better"]:
                yield "", f"to let it trade: tapewise promote {name}"
        if why:
            yield "", why
        if own.get("restriction"):
            yield "", f"to go on: tapewise resume --name {name} --accept {own['restriction']}"


def order_facts(run: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    cancels = f", and {run['cancels']:,} cancel{'s' * (run['cancels'] > 1)}" if run["cancels"] else ""
    yield "orders", f"{run['orders']:,}{cancels}"
    yield "fills", f"{run['fills']:,}, of which {run['maker_fills']:,} as maker"
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in run["reject_reasons"].items())
    yield "rejects", f"{run['rejects']:,}" + (f" ({reasons})" if reasons else "")


def account_facts(run: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    from tapewise.service.monitoring.wording import money_facts

    yield from order_facts(run)
    if run["liquidations"]:
        yield "liquidations", f"{run['liquidations']:,}"
    yield from money_facts(run)
    held = [
        f"{qty:+,.8f}".rstrip("0").rstrip(".") + f" of {name}"
        for name, qty in run["positions"].items()
        if qty
    ]
    yield "positions", ", ".join(held) or "flat"
    yield "fills digest", run["fills_digest"]
    if run.get("foreign_orders"):
        yield "others' orders", f"{run['foreign_orders']:,}, left alone"
    if "twin" in run:
        from tapewise.service.execution.twin.wording import gap_facts

        yield from gap_facts(run["twin"])
