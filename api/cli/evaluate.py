"""`tapewise evaluate`"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from tapewise.cli.options import MismatchFlag, ReportOption, RequiredTape, TrialsOption, VenueOption
from tapewise.cli.output import JsonFlag, print_facts, print_json, print_table, progress, say


def evaluate(
    bundle: Annotated[Path, typer.Argument(help="A bundle, as `train` writes.")],
    tape: RequiredTape,
    report: ReportOption = None,
    trials: TrialsOption = 1,
    venue: VenueOption = None,
    allow_mismatch: MismatchFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Judge a bundle on a tape: beside baselines, after costs and under stress."""
    from tapewise.replay.tape import Tape
    from tapewise.strategies.bundles.bundle import Bundle
    from tapewise.strategies.bundles.fitting import fit_to_tape
    from tapewise.training.evaluation.judge import judge
    from tapewise.training.report.page import check_report_path, write_report
    from tapewise.venue.stack import VenueStack

    check_report_path(report)
    loaded, opened = Bundle.load(bundle), Tape.open(tape)
    stack = VenueStack.from_venue(venue, 1, loaded.stack().account().equity()) if venue else loaded.stack()
    fitted = fit_to_tape(loaded, opened, stack.profile, allow_mismatch)
    with progress("Evaluating") as update:
        evaluation = judge(fitted, opened, stack, trials, update)
    title = f"{bundle.name} on {tape.name}"
    if as_json:
        print_json(evaluation.figures)
    else:
        show_evaluation(title, evaluation.figures)
    for warning in evaluation.figures["warnings"]:
        say(f"warning: {warning}")
    if report:
        write_report(report, title, evaluation.figures, [evaluation], opened)
        say(f"Wrote {report}")


def show_evaluation(title: str, figures: Mapping[str, Any]) -> None:
    from tapewise.training.report.wording import COMPARISON_HEADS, comparison_rows, facts_of

    print_facts(title, facts_of(figures))
    print()
    print_table(COMPARISON_HEADS, comparison_rows(figures))
