"""`tapewise execute`"""

import sys
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from tapewise.cli.flag_groups import with_flag_groups
from tapewise.cli.output import JsonFlag, print_facts, print_json, progress, say
from tapewise.cli.run import order_facts, state_facts
from tapewise.cli.run_flags import RunFlags
from tapewise.venue.errors import InputError

_ENDINGS = {
    "limits": "its limit price or its cap on the share of volume kept the rest from filling by the deadline",
    "below_minimum": "the rest is below the venue's smallest order",
    "refused": "the rest was refused, or found no liquidity, too many times after the deadline",
}


@dataclass(frozen=True)
class _Flags(RunFlags):
    config: Annotated[Path | None, typer.Option(help="A TOML file of settings. Flags override it.")] = None


@with_flag_groups
def execute(
    bundle: Annotated[Path | None, typer.Argument(help="A bundle of --task execute.")] = None,
    algorithm: Annotated[str | None, typer.Option(help="In its place: twap, passive-twap or pov.")] = None,
    buy: Annotated[float | None, typer.Option(metavar="QUANTITY", help="In the base asset.")] = None,
    sell: Annotated[float | None, typer.Option(metavar="QUANTITY", help="In the base asset.")] = None,
    within: Annotated[
        str | None, typer.Option(metavar="SPAN", help="Then the rest crosses.", show_default="the bundle's")
    ] = None,
    limit_price: Annotated[float | None, typer.Option(help="Never trade at a worse price.")] = None,
    max_volume_share: Annotated[
        float | None, typer.Option(help="Never be more than this share of the volume, such as 0.1.")
    ] = None,
    *,
    flags: _Flags,
    as_json: JsonFlag = False,
) -> None:
    """Work one parent order, on paper or live. With --state, repeat the command to go on after a stop."""
    from tapewise.service.assembly.modes import plan_run
    from tapewise.service.daemon import run_daemon

    if buy is not None and sell is not None:
        raise InputError("give --buy or --sell, not both")
    if bundle:
        role = "config" if bundle.suffix.lower() == ".toml" else "policy"
        if getattr(flags, role):
            raise InputError(f"give {bundle} or --{role}, not both")
        flags = replace(flags, config=bundle) if role == "config" else replace(flags, policy=[bundle])
    terms: dict[str, Any] = {
        "within": within,
        "limit_price": limit_price,
        "max_volume_share": max_volume_share,
    }
    for side, size in (("buy", buy), ("sell", sell)):
        terms |= {} if size is None else {"side": side, "quantity": size}
    if "side" not in terms and not flags.config:
        raise InputError("there is no order: give --buy QUANTITY or --sell QUANTITY")
    order = {name: value for name, value in terms.items() if value is not None}
    settings = flags.settings(order=order or None, algorithm=algorithm)
    if not settings.order:
        raise InputError("there is no order: give --buy QUANTITY or --sell QUANTITY, or an [order] table")
    with redirect_stdout(sys.stderr):
        planned = plan_run(settings, flags.live, flags.accept)
        with progress("Filling") as update:
            summary = run_daemon(planned, update)
    _show(settings.title(flags.live), summary | summary.pop("parent_order"), as_json, bool(settings.state))


def _show(title: str, run: Mapping[str, Any], as_json: bool, has_journal: bool) -> None:
    if as_json:
        print_json(run)
    else:
        print_facts(title, [*parent_facts(run), *order_facts(run), *state_facts(run)])
    for warning in run["warnings"]:
        say(f"warning: {warning}")
    if run["ending"] == "limits":
        say(f"warning: {_ENDINGS['limits']}")
    elif run["ending"] != "filled":
        stop = f"it was stopped by {run['stopped_by']}" if run["stopped_by"] else "the tape has ended"
        again = ". Repeat the command to go on" * bool(run["stopped_by"] and has_journal)
        say(f"error: the order is not complete: {_ENDINGS.get(run['ending'], stop + again)}")
        raise typer.Exit(1)
    if run.get("working_orders"):
        raise typer.Exit(1)


def parent_facts(order: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    from tapewise.venue.formatting import basis_points, quantity, share, span

    filled = f"{quantity(order['filled'])} of {quantity(order['quantity'])}"
    left_ns = round((order["seconds_left"] or 0) * 1e9)
    yield "filled", filled + f", with {span(left_ns)} left" * (left_ns > 0)
    if order["shortfall_bps"] is None:
        return
    yield (
        "average price",
        f"{order['average_price']:,.9g}, against a mid of {order['arrival_mid']:,.9g} at arrival",
    )
    yield (
        "shortfall",
        f"{basis_points(order['shortfall_bps'])}, of which fees {basis_points(order['fee_bps'])}",
    )
    yield "as maker", share(order["maker_share"])
    if order["volume_share"] is not None:
        yield "of the volume", f"{order['volume_share']:.2%}"
