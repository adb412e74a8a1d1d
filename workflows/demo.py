"""A first paper run that needs no file, key or network."""

from tapewise.replay.rules import instruments_of
from tapewise.replay.synth import synthesize
from tapewise.service.session import PaperSession
from tapewise.strategies.builtin import Momentum
from tapewise.venue.stack import VenueStack


def demo_session() -> PaperSession:
    tape, stack = synthesize(trades=100_000, seed=1), VenueStack.binance_um_futures()
    return PaperSession(tape, instruments_of(tape, stack.profile), Momentum([1]), stack)
