"""`tapewise train`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from tapewise.cli.options import EquityOption, RequiredTape, VenueOption
from tapewise.cli.output import JsonFlag, print_facts, print_json, progress, say

Algorithm = Annotated[str, typer.Option(help="ppo, sac or dqn.")]
Steps = Annotated[int | None, typer.Option(help="Env steps to train for.", show_default="1,000,000 for ppo")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same bundle.")]
Symbols = Annotated[
    list[str] | None,
    typer.Option("--symbol", help="A name or id. Repeat it for several.", show_default="all"),
]
Interval = Annotated[str, typer.Option(help="Event time between decisions, such as 500ms or 1m.")]
Every = Annotated[int | None, typer.Option(help="Decide on every nth trade instead.")]
PositionValue = Annotated[
    float | None,
    typer.Option(
        help="What a symbol's largest position is worth.", show_default="a quarter of the equity in all"
    ),
]
MaxOffset = Annotated[
    int, typer.Option(help="How far from the mid a limit order may be. 0: market orders only.")
]
Validation = Annotated[float, typer.Option(help="The last share of the trades, which picks the best round.")]


def train(
    tape: RequiredTape,
    out: Annotated[Path, typer.Option(help="The bundle to write.")],
    steps: Steps = None,
    seed: Seed = 0,
    algorithm: Algorithm = "ppo",
    symbols: Symbols = None,
    decision_interval: Interval = "2s",
    decide_every: Every = None,
    position_value: PositionValue = None,
    max_offset_ticks: MaxOffset = 5,
    validation_share: Validation = 0.2,
    venue: VenueOption = None,
    equity: EquityOption = None,
    resume: Annotated[
        bool, typer.Option(help="Go on from OUT.checkpoint if an earlier run left one.")
    ] = True,
    as_json: JsonFlag = False,
) -> None:
    """Train a policy on a tape, and write it as a bundle."""
    recipe, stack = recipe_and_stack(locals())
    from tapewise.replay.tape import Tape
    from tapewise.strategies.bundles.bundle import check_replaceable
    from tapewise.training.learning.train import train as run_training

    check_replaceable(out)
    checkpoint, opened = out.with_name(f"{out.name}.checkpoint"), Tape.open(tape)
    if not resume:
        checkpoint.unlink(missing_ok=True)
    if checkpoint.exists():
        say(f"Resuming from {checkpoint}")
    with progress("Training") as update:
        bundle, result = run_training(opened, recipe, stack, checkpoint, update)
    bundle.save(out)
    checkpoint.unlink()
    if as_json:
        print_json(result | {"bundle": str(out)})
        return
    facts = [
        (
            "steps",
            f"{result['steps']:,} of {recipe.algorithm}, at {result['steps_per_second']:,.0f} a second",
        ),
        ("validation", " ".join(f"{value:+.2f}%" for value in result["validation"])),
        ("kept", f"step {result['selected_at_step']:,}, the best of those; that choice flatters its figure"),
        ("next", f"tapewise evaluate {out} --tape LATER_TAPE"),
    ]
    print_facts(f"Wrote {out}", facts)


def recipe_and_stack(flags: dict[str, Any]) -> tuple[Any, Any]:
    from tapewise.training.learning.recipe import Recipe
    from tapewise.venue.stack import VenueStack

    recipe = Recipe.checked(
        {name: flags[name] for name in Recipe.model_fields} | {"algorithm": flags["algorithm"].lower()}
    )
    equity = 10_000.0 if flags["equity"] is None else flags["equity"]
    return recipe, VenueStack.from_venue(flags["venue"] or "binance_um_futures", 1, equity)
