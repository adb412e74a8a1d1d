"""`tapewise evaluate`"""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from tapewise.cli import bar_options as bar
from tapewise.cli.loading import bundle_at
from tapewise.cli.options import (
    BuilderOption,
    MismatchFlag,
    ReportOption,
    TapeOption,
    TrialsOption,
    VenueOption,
)
from tapewise.cli.output import JsonFlag, print_facts, print_json, print_table, progress, say


def evaluate(
    bundle: Annotated[Path, typer.Argument(help="A bundle, as `train` writes.")],
    tape: TapeOption = None,
    builder: BuilderOption = None,
    report: ReportOption = None,
    trials: TrialsOption = 1,
    venue: VenueOption = None,
    allow_mismatch: MismatchFlag = False,
    bars: bar.File = None,
    symbols: bar.Symbols = None,
    price_column: bar.PriceColumn = None,
    start: bar.Start = None,
    end: bar.End = None,
    date_order: bar.DateOrder = None,
    decimal: bar.Decimal = None,
    timezone: bar.Timezone = None,
    as_json: JsonFlag = False,
) -> None:
    """Judge a bundle on a tape or on price bars: beside baselines, after costs and under stress."""
    flags = dict(locals())
    bar.check_source(flags, also_for_bars="symbols")
    from tapewise.replay.bars.prints import tape_of
    from tapewise.replay.tape import Tape
    from tapewise.strategies.bundles.fitting import check_trained_on_tape, fit_to_tape
    from tapewise.training.evaluation.judge import judge
    from tapewise.training.report.page import check_report_path, write_report
    from tapewise.venue.stack import VenueStack

    check_report_path(report)
    loaded = bundle_at(bundle, builder)
    stack = VenueStack.from_venue(venue, 1, loaded.stack().account().equity()) if venue else loaded.stack()
    if tape:
        check_trained_on_tape(loaded)
        opened = Tape.open(tape)
        judging = partial(judge, fit_to_tape(loaded, opened, stack.profile, allow_mismatch), opened)
    else:
        from tapewise.workflows.bar_judge import judge_on_bars  # brings the service

        fitted, read = bar.open_bars_for(loaded, stack, flags)
        judging, opened = partial(judge_on_bars, fitted, read), tape_of(read, with_opens=False)
    with progress("Evaluating") as update:
        evaluation = judging(stack, trials, update)
    title = f"{bundle.name} on {(tape or flags['bars']).name}"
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
