"""A first run that needs no file, key, network or torch."""

from tapewise.replay.source import Progress
from tapewise.replay.synth import synthesize
from tapewise.replay.tape import Tape
from tapewise.service.assembly.recorded import paper_run
from tapewise.service.assembly.run import Run
from tapewise.service.config import default_config
from tapewise.service.data.tape import TapeSource
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.fitting import instruments_of_bundle
from tapewise.training.learning.recipe import Recipe
from tapewise.training.learning.rounds import Job
from tapewise.training.learning.train import train
from tapewise.venue.stack import VenueStack


def train_demo_bundle(progress: Progress) -> Bundle:
    job = Job(Recipe(steps=500_000), VenueStack.binance_um_futures(), progress=progress)
    return train([synthesize(trades=300_000, seed=1, signal=0.3)], job)[0]


def demo_tape() -> Tape:
    """Like the bundle's training tape, but of another seed."""
    return synthesize(trades=30_000, seed=2, signal=0.3)


def demo_run(bundle: Bundle, tape: Tape) -> Run:
    return paper_run(
        default_config(), TapeSource(tape), instruments_of_bundle(bundle), bundle.policy(), bundle.stack()
    )
