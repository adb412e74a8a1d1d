"""`tapewise tune`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tapewise.cli import bar_options as bar
from tapewise.cli import train, walk_forward
from tapewise.cli.evaluate import show_judged
from tapewise.cli.flag_groups import with_flag_groups
from tapewise.cli.loading import builder_named
from tapewise.cli.options import (
    BuilderOption,
    ConfigOption,
    EquityOption,
    ReportOption,
    RequireEdgeFlag,
    VenueOption,
    configured,
    key_values,
)
from tapewise.cli.output import JsonFlag, print_facts, print_table, progress, say
from tapewise.cli.task_flags import TaskFlags

if TYPE_CHECKING:
    from tapewise.training.evaluation.measures import Measure

_TRIALS_SHOWN = 5


@with_flag_groups
def tune(
    *,
    context: typer.Context,
    out: Annotated[Path, typer.Option(help="The bundle to write.")],
    tape: train.Tapes = None,
    config: ConfigOption = None,
    task_flags: TaskFlags,
    trials: Annotated[int, typer.Option(help="How many candidates to try.")] = 24,
    folds: Annotated[int, typer.Option(help="How many validation windows a candidate can be tried on.")] = 3,
    holdout_share: Annotated[
        float, typer.Option(help="The last share of the data, which only the winner meets.")
    ] = 0.2,
    batch: Annotated[int, typer.Option(help="Candidates at a time. Raise it for a large cluster.")] = 8,
    features: train.Features = None,
    reward: train.Reward = None,
    steps: Annotated[
        int | None, typer.Option(help="Env steps of each training.", show_default="300,000")
    ] = None,
    seed: train.Seed = 0,
    algorithm: train.Algorithm = "ppo",
    learner: train.Learner = None,
    history: train.History = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Keep this hyperparameter out of the search."),
    ] = None,
    symbols: train.Symbols = None,
    decision_interval: Annotated[
        str | None, typer.Option(help="Event time between decisions.", show_default="searched")
    ] = None,
    decide_every: train.Every = None,
    position_value: train.PositionValue = None,
    max_offset_ticks: train.MaxOffset = None,
    builder: BuilderOption = None,
    validation_share: train.Validation = 0.2,
    venue: VenueOption = None,
    equity: EquityOption = None,
    workers: walk_forward.WorkerCount = None,
    ray: walk_forward.RayAddress = None,
    resume: Annotated[bool, typer.Option(help="Go on from OUT.trials if an earlier search left it.")] = True,
    report: ReportOption = None,
    require_edge: RequireEdgeFlag = False,
    bar_flags: bar.BarTrainingFlags,
    as_json: JsonFlag = False,
) -> None:
    """Search hyperparameters, cadence and features, and judge the winner on data that was held back."""
    flags: dict[str, Any] = configured(context, dict(locals()) | {"set": key_values(settings)})
    from tapewise.jobs.datasets import describe
    from tapewise.jobs.results import Result
    from tapewise.jobs.training import training_parts
    from tapewise.strategies.bundles.bundle import check_replaceable
    from tapewise.training.report.page import check_report_path
    from tapewise.venue.validation import explained
    from tapewise.workflows.sweep.setting import Setting
    from tapewise.workflows.sweep.workers import choose_workers
    from tapewise.workflows.tuning import tuning

    data, recipe, stack = training_parts(flags)
    with explained(tuning.Plan, "bad setting"):
        plan = tuning.Plan(trials=trials, folds=folds, holdout_share=holdout_share, batch=batch)
    check_replaceable(out)
    check_report_path(report)
    pool, record = choose_workers(ray, workers), out.with_name(f"{out.name}.trials")
    describe(data, say)
    setting = Setting.of(data, stack, builder_named(builder))
    with progress("Tuning") as update:
        bundle, judgement, figures = tuning.tune(setting, recipe, plan, pool, record, resume, update)
        bundle.save(out)
        result = Result(judgement, out.name, "the data that was held back")
        if report:
            result.report(report)
    if figures["resumed_jobs"]:
        say(f"Kept {figures['resumed_jobs']} finished jobs from an earlier run")
    if not as_json:
        _print_search(out, figures, judgement.contender.scoring.measure)
    show_judged(result._title, result._summary(), result.to_dict() | figures | {"bundle": str(out)}, flags)


def _print_search(out: Path, figures: dict[str, Any], measure: "Measure") -> None:
    trials, best = figures["trials"], figures["best"]
    by_state = {
        state: [t for t in trials if t["state"] == state] for state in ("complete", "pruned", "failed")
    }
    facts = [
        ("trials", ", ".join(f"{len(own)} {state}" for state, own in by_state.items() if own)),
        ("winner", f"trial {best['trial']}" + ", the defaults" * (best["trial"] == 0)),
        *([("cadence", best["decision_interval"])] if "decision_interval" in best else []),
        *([("features", ", ".join(best["features"]))] if "features" in best else []),
        ("settings", " ".join(f"{name}={value}" for name, value in best["set"].items())),
        *(("a failure", trial["failure"]) for trial in by_state["failed"][:1]),
    ]
    print_facts(f"Wrote {out}", facts)
    ranked = sorted(by_state["complete"], key=lambda trial: -trial["mean_return_pct"])
    rows = [
        (
            f"{t['trial']}{' (defaults)' * (t['trial'] == 0)}",
            *map(measure.score_text, [t["mean_return_pct"], *t["returns_pct"]]),
        )
        for place, t in enumerate(ranked)
        if place < _TRIALS_SHOWN or t["trial"] == 0
    ]
    print()
    print_table(
        ("trial", f"mean {measure.score}", *(f"fold {i}" for i in range(len(best["returns_pct"])))), rows
    )
    print()
