"""`tapewise gate`"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from tapewise.cli import bar_options as bar
from tapewise.cli.flag_groups import ungrouped, with_flag_groups
from tapewise.cli.options import BuilderOption, MismatchFlag, PolicyOption, TapeOption, VenueOption
from tapewise.cli.output import JsonFlag, print_json, print_table, progress, say

_ARTIFACT = Path("artifacts", "gate.json")


@with_flag_groups
def gate(
    *,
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
    bar_flags: bar.BarFlags,
    symbols: bar.Symbols = None,
    fill: bar.Fill = None,
    as_json: JsonFlag = False,
) -> None:
    """Check that the paper service gives the fills that the training env gave.

    Without --tape or --bars it runs on a synthetic tape, and saves its figures in artifacts/gate.json.
    """
    flags = ungrouped(locals())
    from tapewise.jobs.gating import gate_of

    with progress("Comparing") as update:
        result = gate_of(policy, flags, update, say).to_dict()
    if as_json:
        print_json(result)
    else:
        show_gate(result)
    if not (tape or bar_flags.bars):  # figures from private data must not end up among a CI job's files
        _save(result)
    if not result["passed"]:
        raise typer.Exit(1)


def show_gate(result: Mapping[str, Any]) -> None:
    from tapewise.training.report.wording import GATE_HEADS, gate_faults, gate_outcome, gate_rows

    for key in ("runs", "live_runs") if "live_runs" in result else ("runs",):
        if key == "live_runs":
            print("\nThrough ccxt and the local exchange, with times in whole milliseconds")
        print_table(GATE_HEADS, gate_rows(result[key]), text_columns=2)
        for fault in gate_faults(result[key]):
            print(fault)
    print(f"Gate {'passed' if result['passed'] else 'FAILED'}: {gate_outcome(result)}")


def _save(result: Mapping[str, Any]) -> None:
    try:
        _ARTIFACT.parent.mkdir(exist_ok=True)
        _ARTIFACT.write_text(json.dumps(result, indent=2) + "\n", encoding="utf-8")
    except OSError as error:
        say(f"warning: cannot write {_ARTIFACT}: {error.strerror}")
