"""`tapewise train`"""

from pathlib import Path
from typing import Annotated

import typer

from tapewise.cli import bar_options as bar
from tapewise.cli.flag_groups import with_flag_groups
from tapewise.cli.options import (
    BuilderOption,
    ConfigOption,
    EquityOption,
    MismatchFlag,
    VenueOption,
    configured,
    key_values,
)
from tapewise.cli.output import JsonFlag, print_facts, print_json, progress, say
from tapewise.cli.task_flags import TaskFlags

_BAR_WIDTH, _MOST_ROWS = 30, 20

Algorithm = Annotated[str, typer.Option(help="ppo, sac, dqn or recurrent-ppo.")]
Learner = Annotated[
    str | None, typer.Option(help="native, or sb3 for Stable-Baselines3.", show_default="native for ppo")
]
History = Annotated[
    int | None, typer.Option(help="How many of its latest observations the policy sees.", show_default="1")
]
Threads = Annotated[
    int | None, typer.Option(help="Cores to use. The bundle is the same on any number.", show_default="1")
]
Tapes = Annotated[
    list[Path] | None,
    typer.Option(
        "--tape",
        metavar="TAPE",
        help="A tape, or any file that `tape import` reads. Repeat it for more periods.",
    ),
]
Set = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="A hyperparameter, such as gamma=0.99. Repeat it for more."
    ),
]
Steps = Annotated[int | None, typer.Option(help="Env steps to train for.", show_default="1,000,000 for ppo")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same bundle.")]
Symbols = Annotated[
    list[str] | None,
    typer.Option("--symbol", help="A name or id. Repeat it for several.", show_default="all not watched"),
]
Interval = Annotated[
    str | None,
    typer.Option(
        help="Event time between decisions, such as 500ms or 1m.",
        show_default="2s; to quote 1s; to execute a 60th of --within",
    ),
]
Every = Annotated[int | None, typer.Option(help="Decide on every nth trade instead.")]
PositionValue = Annotated[
    float | None,
    typer.Option(
        help="What a symbol's largest position is worth.", show_default="a quarter of the equity in all"
    ),
]
MaxOffset = Annotated[
    int | None,
    typer.Option(
        help="How far from the mid a limit order may be. 0: market orders only.",
        show_default="5; for other tasks fitted",
    ),
]
Features = Annotated[
    str | None,
    typer.Option(
        metavar="FILE.toml",
        help="A file of formulas, or microstructure or indicators.",
        show_default="stationary",
    ),
]
Reward = Annotated[
    str | None,
    typer.Option(metavar="FORMULA", help="What to learn to raise.", show_default="the file's, or pnl"),
]
Validation = Annotated[float, typer.Option(help="The last share of the data, which picks the best round.")]


@with_flag_groups
def train(
    *,
    context: typer.Context,
    out: Annotated[Path, typer.Option(help="The bundle to write.")],
    tape: Tapes = None,
    config: ConfigOption = None,
    task_flags: TaskFlags,
    features: Features = None,
    reward: Reward = None,
    steps: Steps = None,
    seed: Seed = 0,
    algorithm: Algorithm = "ppo",
    learner: Learner = None,
    history: History = None,
    settings: Set = None,
    threads: Threads = None,
    from_bundle: Annotated[
        Path | None, typer.Option("--from", metavar="BUNDLE", help="Go on training this policy.")
    ] = None,
    allow_mismatch: MismatchFlag = False,
    tensorboard: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write curves to this folder.")
    ] = None,
    symbols: Symbols = None,
    decision_interval: Interval = None,
    decide_every: Every = None,
    position_value: PositionValue = None,
    max_offset_ticks: MaxOffset = None,
    builder: BuilderOption = None,
    validation_share: Validation = 0.2,
    venue: VenueOption = None,
    equity: EquityOption = None,
    resume: Annotated[
        bool, typer.Option(help="Go on from OUT.checkpoint if an earlier run left one.")
    ] = True,
    bar_flags: bar.BarTrainingFlags,
    as_json: JsonFlag = False,
) -> None:
    """Train a policy on a tape or on price bars, and write it as a bundle."""
    flags = configured(context, dict(locals()) | {"set": key_values(settings)})
    from tapewise.jobs.training import training_of
    from tapewise.training.learning.cautions import cautions_after

    with progress("Training") as update:
        bundle, result = training_of(flags, update, say)
    if as_json:
        print_json(result | {"bundle": str(out)})
    else:
        data = bundle._manifest.data_flag
        kept_back = config and config.with_name("later")  # by `init`
        later = (
            f"--{data} {kept_back if kept_back and kept_back.is_dir() else f'LATER_{data.upper()}'}"
            + f" --builder {builder}" * bool(builder)
        )
        speed = f"at {result['steps_per_second']:,.0f} a second"
        kept = f"step {result['selected_at_step']:,}, the best below; that choice flatters its figure"
        facts = [
            ("steps", f"{result['steps']:,} of {result['algorithm']}, {speed}"),
            (
                "kept",
                kept if result["selected_at_step"] else f"the policy of {from_bundle}: no round beat it",
            ),
            ("next", f"tapewise evaluate {out} {later}"),
        ]
        print_facts(f"Wrote {out}", facts)
        print()
        _print_curve(
            result["validation_steps"], result["validation"], result["selected_at_step"], result["task"]
        )
    for caution in cautions_after(result):
        say(f"warning: {caution}")


def _print_curve(steps: list[int], returns: list[float], kept: int, task: str) -> None:
    from tapewise.training.evaluation.measures import MEASURES, RETURN

    measure = MEASURES[task]
    lowest, highest, width = min(*returns, 0), max(*returns, 0), max(len(f"{steps[-1]:,}"), 4) + 1
    unit, stride, rows = (highest - lowest) / _BAR_WIDTH or 1, -(-len(steps) // _MOST_ROWS), []
    for place, (step, value) in enumerate(zip(steps, returns, strict=True), 1):
        if place % stride == 0 or step == kept:
            loss, gain = "█" * round(-value / unit), "█" * round(value / unit)
            bar = f"{loss:>{round(-lowest / unit)}}|{gain}"
            rows.append(f"{step:>{width},}{measure.score_text(value):>12}  {bar}" + " kept" * (step == kept))
    print(f"{'step':>{width}}{'validation':>12}" + f" {measure.score}" * (measure != RETURN), *rows, sep="\n")
