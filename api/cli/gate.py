"""`tapewise gate`"""

import json
from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tapewise.cli import bar_options as bar
from tapewise.cli.loading import bundle_at
from tapewise.cli.options import BuilderOption, MismatchFlag, PolicyOption, TapeOption, VenueOption
from tapewise.cli.output import JsonFlag, print_json, print_table, progress, say
from tapewise.venue.errors import InputError

if TYPE_CHECKING:
    from tapewise.strategies.bundles.bundle import Bundle
    from tapewise.venue.stack import VenueStack

_ARTIFACT = Path("artifacts", "gate.json")


def gate(
    tape: TapeOption = None,
    policy: PolicyOption = None,
    builder: BuilderOption = None,
    max_decay: Annotated[float, typer.Option(help="At 0, fills and observations must match too.")] = 0.0,
    venue: VenueOption = None,
    paper_venue: Annotated[
        str | None, typer.Option(help="Another venue for the paper side, to see what the difference costs.")
    ] = None,
    live: Annotated[
        bool,
        typer.Option("--live", help="Also trade through ccxt against the local exchange. It needs no key."),
    ] = False,
    allow_mismatch: MismatchFlag = False,
    bars: bar.File = None,
    symbols: bar.Symbols = None,
    price_column: bar.PriceColumn = None,
    start: bar.Start = None,
    end: bar.End = None,
    date_order: bar.DateOrder = None,
    decimal: bar.Decimal = None,
    timezone: bar.Timezone = None,
    fill: bar.Fill = None,
    as_json: JsonFlag = False,
) -> None:
    """Check that the paper service gives the fills that the training env gave.

    Without --tape or --bars it runs on a synthetic tape, and saves its figures in artifacts/gate.json.
    """
    flags = dict(locals())
    bar.check_source(flags, is_needed=False, also_for_bars="symbols")
    if builder is not None and not policy:
        raise InputError("a builder is for a bundle, and needs --policy")
    bundle = bundle_at(policy, builder) if policy else None
    result = _on_bars(bundle, flags) if bars else _on_tape(bundle, flags)
    if as_json:
        print_json(result)
    else:
        show_gate(result)
    if not (tape or bars):  # figures from private data must not end up among a CI job's files
        _save(result)
    if not result["passed"]:
        raise typer.Exit(1)


def _on_tape(bundle: "Bundle | None", flags: Mapping[str, Any]) -> dict[str, Any]:
    from tapewise.replay.tape import Tape
    from tapewise.strategies.bundles.fitting import check_trained_on_tape, fit_to_tape
    from tapewise.venue.stack import VenueStack
    from tapewise.workflows.gate import gate_tape, run_gate

    if bundle:
        check_trained_on_tape(bundle)
    tape, max_decay = flags["tape"], flags["max_decay"]
    stack = _on_venue(flags["venue"], bundle.stack() if bundle else VenueStack.binance_um_futures())
    paper_stack = _on_venue(flags["paper_venue"], stack)
    events = Tape.open(tape) if tape else gate_tape(bundle)
    bundle = fit_to_tape(bundle, events, stack.profile, flags["allow_mismatch"]) if bundle else None
    with progress("Comparing") as update:
        result = run_gate(stack.copy, paper_stack.copy, events, max_decay, update, bundle)
    if flags["live"]:
        from tapewise.service.system.logs import configure_logs
        from tapewise.workflows.live_gate import run_live_gate

        configure_logs("critical", "text")  # the table tells what happened, and no account is at stake
        with progress("Trading through ccxt") as update:
            outcome = run_live_gate(stack.copy, events if tape else None, max_decay, update, bundle)
        result |= outcome | {"passed": result["passed"] and outcome["passed"]}
    return result


def _on_bars(bundle: "Bundle | None", flags: Mapping[str, Any]) -> dict[str, Any]:
    from tapewise.strategies.bundles.fitting import check_spot
    from tapewise.venue.stack import filling_at
    from tapewise.workflows.bar_paper import run_bar_gate

    stack = _on_venue(flags["venue"], bundle.stack()) if bundle else bar.spot_stack(flags)
    bundle, bars = bar.open_bars_for(bundle, stack, flags) if bundle else (None, bar.open_bars(flags))
    paper_stack = _on_venue(flags["paper_venue"], stack)
    check_spot(paper_stack.profile)
    if flags["fill"] or not flags["paper_venue"]:
        paper_stack = filling_at(flags["fill"] or "close", paper_stack)
    with progress("Comparing") as update:
        return run_bar_gate(bars, stack, paper_stack, flags["max_decay"], update, bundle)


def _on_venue(venue: str | None, stack: "VenueStack") -> "VenueStack":
    return type(stack).from_venue(venue, 1, stack.account().equity()) if venue else stack


def show_gate(result: Mapping[str, Any]) -> None:
    _show_runs(result["runs"], "paper")
    if "live_runs" in result:
        print("\nThrough ccxt and the local exchange, with times in whole milliseconds")
        _show_runs(result["live_runs"], "live")
    verdict, decay, cap = "passed" if result["passed"] else "FAILED", result["decay"], result["max_decay"]
    line = f"Gate {verdict}: decay {decay:.3g} (cap {cap:g}) over {result['fills']:,} fills"
    if "live_runs" in result:
        line += f", and live decay {result['live_decay']:.3g} over {result['live_fills']:,}"
    print(line)


def _show_runs(runs: Sequence[Mapping[str, Any]], traded: str) -> None:
    def row(label: str, name: str, side: Mapping[str, Any], decay: str) -> tuple[str, ...]:
        money = f"{side['start']:,.2f}", f"{side['end']:,.2f}", f"{side['return_pct']:+.2f}%"
        return label, name, *money, f"{side['sharpe']:.4f}", f"{side['fills']:,}", decay

    rows = []
    for policy, group in groupby(runs, key=itemgetter("policy")):
        alike = list(group)
        rows.append(row(policy, "env", alike[0]["env"], ""))
        rows += (row("", run.get("exchange", traded), run[traded], f"{run['decay']:.3g}") for run in alike)
    print_table(
        ("policy", "side", "start", "end", "return", "Sharpe", "fills", "decay"), rows, text_columns=2
    )
    for run in runs:
        for fault in run["faults"]:
            print(f"{run['policy']}{' on ' + run['exchange'] if 'exchange' in run else ''}: {fault}")


def _save(result: Mapping[str, Any]) -> None:
    try:
        _ARTIFACT.parent.mkdir(exist_ok=True)
        _ARTIFACT.write_text(json.dumps(result, indent=2) + "\n", encoding="utf-8")
    except OSError as error:
        say(f"warning: cannot write {_ARTIFACT}: {error.strerror}")
