"""A first run that needs no file, key, network or torch. `make demo-bundle` rebuilds its bundle."""

from importlib import resources

from tapewise.replay.synth import synthesize
from tapewise.replay.tape import Tape
from tapewise.service.assembly.recorded import paper_run
from tapewise.service.assembly.run import Run
from tapewise.service.config import default_config
from tapewise.service.data.tape import TapeSource
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.fitting import instruments_of_bundle


def demo_bundle() -> Bundle:
    with resources.as_file(resources.files(__package__) / "demo.bundle") as path:
        return Bundle.load(path)


def demo_tape() -> Tape:
    """Like the bundle's training tape, but of another seed."""
    return synthesize(trades=30_000, seed=2, signal=0.3)


def demo_run(bundle: Bundle, tape: Tape) -> Run:
    return paper_run(
        default_config(), TapeSource(tape), instruments_of_bundle(bundle), bundle.policy(), bundle.stack()
    )
