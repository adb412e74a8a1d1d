"""`tapewise gate`"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from tapewise.cli.options import MismatchFlag, PolicyOption, TapeOption, VenueOption
from tapewise.cli.output import JsonFlag, print_json, print_table, progress, say

_ARTIFACT = Path("artifacts", "gate.json")


def gate(
    tape: TapeOption = None,
    policy: PolicyOption = None,
    max_decay: Annotated[float, typer.Option(help="At 0, fills and observations must match too.")] = 0.0,
    venue: VenueOption = None,
    paper_venue: Annotated[
        str | None, typer.Option(help="Another venue for the paper side, to see what the difference costs.")
    ] = None,
    allow_mismatch: MismatchFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Check that the paper service gives the fills that the training env gave.

    Without --tape it runs on a synthetic tape, and saves its figures in artifacts/gate.json.
    """
    from tapewise.replay.tape import Tape
    from tapewise.strategies.bundles.bundle import Bundle
    from tapewise.strategies.bundles.fitting import fit_to_tape
    from tapewise.venue.stack import VenueStack
    from tapewise.workflows.gate import gate_tape, run_gate

    bundle = Bundle.load(policy) if policy else None
    stack = bundle.stack() if bundle else VenueStack.binance_um_futures()
    equity = stack.account().equity()
    stack = VenueStack.from_venue(venue, 1, equity) if venue else stack
    paper_stack = VenueStack.from_venue(paper_venue, 1, equity) if paper_venue else stack
    events = Tape.open(tape) if tape else gate_tape(bundle)
    bundle = fit_to_tape(bundle, events, stack.profile, allow_mismatch) if bundle else None
    with progress("Comparing") as update:
        result = run_gate(stack.copy, paper_stack.copy, events, max_decay, update, bundle)
    if as_json:
        print_json(result)
    else:
        show_gate(result)
    if tape is None:  # figures from a private tape must not end up among a CI job's files
        _save(result)
    if not result["passed"]:
        raise typer.Exit(1)


def show_gate(result: Mapping[str, Any]) -> None:
    rows = []
    for run in result["runs"]:
        for name, label, decay in (("env", run["policy"], ""), ("paper", "", f"{run['decay']:.3g}")):
            side = run[name]
            money = f"{side['start']:,.2f}", f"{side['end']:,.2f}", f"{side['return_pct']:+.2f}%"
            rows.append((label, name, *money, f"{side['sharpe']:.4f}", f"{side['fills']:,}", decay))
    print_table(
        ("policy", "side", "start", "end", "return", "Sharpe", "fills", "decay"), rows, text_columns=2
    )
    for run in result["runs"]:
        for fault in run["faults"]:
            print(f"{run['policy']}: {fault}")
    verdict, decay, cap = "passed" if result["passed"] else "FAILED", result["decay"], result["max_decay"]
    print(f"Gate {verdict}: decay {decay:.3g} (cap {cap:g}) over {result['fills']:,} fills")


def _save(result: Mapping[str, Any]) -> None:
    try:
        _ARTIFACT.parent.mkdir(exist_ok=True)
        _ARTIFACT.write_text(json.dumps(result, indent=2) + "\n", encoding="utf-8")
    except OSError as error:
        say(f"warning: cannot write {_ARTIFACT}: {error.strerror}")
