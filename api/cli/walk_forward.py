"""`tapewise walk-forward`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from tapewise.cli import bar_options as bar
from tapewise.cli import train
from tapewise.cli.evaluate import show_judged
from tapewise.cli.flag_groups import with_flag_groups
from tapewise.cli.loading import builder_named
from tapewise.cli.options import (
    BuilderOption,
    ConfigOption,
    EquityOption,
    ReportOption,
    RequireEdgeFlag,
    TapeOption,
    TrialsOption,
    VenueOption,
    configured,
    key_values,
)
from tapewise.cli.output import JsonFlag, progress, say
from tapewise.cli.task_flags import TaskFlags
from tapewise.training.learning.task_fields import TASK_FIELDS
from tapewise.venue.errors import InputError

TrainDays = Annotated[
    float | None, typer.Option(help="The first training window.", show_default="half the tape")
]
TestDays = Annotated[
    float | None, typer.Option(help="Each test window.", show_default="the rest, shared out")
]
Strategy = Annotated[str | None, typer.Option(help="Test this built-in or module:Class, and train nothing.")]
WorkerCount = Annotated[int | None, typer.Option(help="Jobs at a time.", show_default="one a core")]
RayAddress = Annotated[str | None, typer.Option(help="Run on this Ray cluster. `local` starts one.")]
Folder = Annotated[Path | None, typer.Option(help="A folder in which to keep each job's bundle and result.")]


@with_flag_groups
def walk_forward(
    *,
    context: typer.Context,
    tape: TapeOption = None,
    config: ConfigOption = None,
    task_flags: TaskFlags,
    train_days: TrainDays = None,
    test_days: TestDays = None,
    folds: Annotated[int, typer.Option(help="How many test windows.")] = 4,
    mode: Annotated[
        str, typer.Option(help="anchored: training grows. sliding: it keeps its length.")
    ] = "anchored",
    strategy: Strategy = None,
    seeds: Annotated[int, typer.Option(help="How many seeds to train each fold with.")] = 3,
    seed: Annotated[int, typer.Option(help="The first of them.")] = 0,
    features: train.Features = None,
    reward: train.Reward = None,
    steps: train.Steps = None,
    algorithm: train.Algorithm = "ppo",
    learner: train.Learner = None,
    history: train.History = None,
    settings: train.Set = None,
    symbols: train.Symbols = None,
    decision_interval: train.Interval = None,
    decide_every: train.Every = None,
    position_value: train.PositionValue = None,
    max_offset_ticks: train.MaxOffset = None,
    builder: BuilderOption = None,
    validation_share: train.Validation = 0.2,
    venue: VenueOption = None,
    equity: EquityOption = None,
    workers: WorkerCount = None,
    ray: RayAddress = None,
    out: Folder = None,
    report: ReportOption = None,
    trials: TrialsOption = 1,
    require_edge: RequireEdgeFlag = False,
    bar_flags: bar.BarTrainingFlags,
    as_json: JsonFlag = False,
) -> None:
    """Train and test on successive windows of a tape or of bars. Repeat it to resume an interrupted sweep."""
    flags: dict[str, Any] = configured(context, dict(locals()) | {"set": key_values(settings)})
    for name in (
        ("features", "reward", "builder", "learner", "history", "set", *TASK_FIELDS) if strategy else ()
    ):
        if flags[name] not in (None, {}):
            raise InputError(f"--{name.replace('_', '-')} does not go with --strategy, which trains nothing")
    from tapewise.jobs.datasets import describe
    from tapewise.jobs.training import training_parts
    from tapewise.training.report.page import charts_of, check_report_path, write_report
    from tapewise.training.report.wording import summary_of
    from tapewise.training.walk_forward import default_windows, plan_folds
    from tapewise.venue.units import whole_number
    from tapewise.workflows.sweep.results import was_begun_with_sb3
    from tapewise.workflows.sweep.setting import Setting
    from tapewise.workflows.sweep.sweep import Sweep
    from tapewise.workflows.sweep.workers import choose_workers

    if not learner and out and was_begun_with_sb3(out):
        flags["learner"] = "sb3"
    data, recipe, stack = training_parts(flags, takes_periods=False)
    check_report_path(report)
    trials, count = whole_number(trials, "--trials", 1, 10**9), whole_number(seeds, "--seeds", 1, 1_000)
    pool, setting = choose_workers(ray, workers), Setting.of(data, stack, builder_named(builder))
    describe(data, say)
    opened = data.tape
    planned = plan_folds(opened, *default_windows(opened, train_days, test_days, folds), folds, mode.lower())
    sweep = Sweep(setting, planned, recipe, [seed] if strategy else list(range(seed, seed + count)), strategy)
    with progress("Walking forward") as update:
        figures, first_seed = sweep.run(pool, out, trials, update)
    title = f"Walk-forward of {strategy or recipe.algorithm} on {data.name}"
    if figures["resumed_jobs"]:
        say(f"Kept {figures['resumed_jobs']} finished jobs from an earlier run")
    summary = summary_of(figures)
    if report:
        charts = charts_of(figures, first_seed, "strategy" if strategy else "policy")
        write_report(report, title, summary, charts, opened.notes)
    show_judged(title, summary, figures, flags)
