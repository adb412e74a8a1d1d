"""`tapewise train`"""

from pathlib import Path
from typing import Annotated

import typer

from tapewise.cli import bar_options as bar
from tapewise.cli.options import BuilderOption, EquityOption, TapeOption, VenueOption
from tapewise.cli.output import JsonFlag, print_facts, print_json, progress, say

Algorithm = Annotated[str, typer.Option(help="ppo, sac or dqn.")]
Steps = Annotated[int | None, typer.Option(help="Env steps to train for.", show_default="1,000,000 for ppo")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same bundle.")]
Symbols = Annotated[
    list[str] | None,
    typer.Option("--symbol", help="A name or id. Repeat it for several.", show_default="all not watched"),
]
Interval = Annotated[
    str | None, typer.Option(help="Event time between decisions, such as 500ms or 1m.", show_default="2s")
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
    typer.Option(help="How far from the mid a limit order may be. 0: market orders only.", show_default="5"),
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


def train(
    out: Annotated[Path, typer.Option(help="The bundle to write.")],
    tape: TapeOption = None,
    features: Features = None,
    reward: Reward = None,
    steps: Steps = None,
    seed: Seed = 0,
    algorithm: Algorithm = "ppo",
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
    bars: bar.File = None,
    price_column: bar.PriceColumn = None,
    start: bar.Start = None,
    end: bar.End = None,
    date_order: bar.DateOrder = None,
    decimal: bar.Decimal = None,
    timezone: bar.Timezone = None,
    window_size: bar.WindowSize = None,
    allocation: bar.Allocation = None,
    turbulence_threshold: bar.Threshold = None,
    risk_column: bar.RiskColumn = None,
    cost_bps: bar.CostBps = None,
    as_json: JsonFlag = False,
) -> None:
    """Train a policy on a tape or on price bars, and write it as a bundle."""
    flags = dict(locals())
    from tapewise.jobs.training import training_of
    from tapewise.venue.formatting import percent

    with progress("Training") as update:
        _, result = training_of(flags, update, say)
    if as_json:
        print_json(result | {"bundle": str(out)})
        return
    later = "--tape LATER_TAPE" if tape else "--bars LATER_BARS"
    facts = [
        (
            "steps",
            f"{result['steps']:,} of {result['algorithm']}, at {result['steps_per_second']:,.0f} a second",
        ),
        ("validation", " ".join(map(percent, result["validation"]))),
        ("kept", f"step {result['selected_at_step']:,}, the best of those; that choice flatters its figure"),
        ("next", f"tapewise evaluate {out} " + later + (f" --builder {builder}" if builder else "")),
    ]
    print_facts(f"Wrote {out}", facts)
    if result["asks_for_one_position"]:
        say("warning: on the validation data it asks for only one position: try more data, steps or features")
