"""Many steps of one episode in one call, for a network or for actions that are known beforehand."""

from typing import NamedTuple

from tapewise.strategies.bundles.deciding import Decider, choose_action
from tapewise.strategies.engine.baselines import follow_baseline
from tapewise.strategies.engine.observation import write_observation
from tapewise.strategies.engine.parent import write_parent_notes
from tapewise.strategies.engine.quoting import write_quote_notes
from tapewise.strategies.engine.state import Trader
from tapewise.training.engine.episode import Episode, StepResult
from tapewise.training.engine.venue_step import finish_step, open_step, run_to_decision
from tapewise.venue.compiler import (
    Float32Grid,
    Float64Grid,
    Float64s,
    Int64s,
    Table,
    compiled,
    kernel,
    without_gil,
)
from tapewise.venue.engine.state import Venue, market_index
from tapewise.venue.events import Events
from tapewise.venue.units import SCALE


class Chunk(NamedTuple):
    """Each grid has a row a step."""

    actions: Float64Grid  # with no network and no baseline, they are read and not written
    baseline: int
    markets: Float64Grid
    results: Table[StepResult]
    places: Int64s  # of the observation, at which the network is shown `stand_ins`
    stand_ins: Float32Grid


@compiled
@without_gil
def play(
    venue: Venue,
    episode: Episode,
    events: Events,
    rows: Float32Grid,
    decider: Decider,
    chunk: Chunk,
    start: int,
) -> tuple[int, bool]:
    """Return the next row of the chunk, and whether the episode has ended.

    It stops short as `run_to_decision` does: then call again from that row.
    """
    trader, actions = episode.trader, chunk.actions
    for step in range(start, len(actions)):
        if len(decider.program.weights) and not episode.is_mid_step:
            write_observation(trader, decider.observation)
            for index in range(len(chunk.places)):
                decider.observation[chunk.places[index]] = chunk.stand_ins[step, index]
            choose_action(decider, actions[step])
        elif chunk.baseline and not episode.is_mid_step:
            follow_baseline(trader, chunk.baseline, actions[step])
        open_step(venue, episode, events, None, actions[step])
        if not run_to_decision(venue, episode, events, None, rows):
            return step, False
        chunk.results[step] = result = finish_step(venue, episode)
        write_markets(venue, trader, chunk.markets[step])
        if result.terminated or result.truncated:
            return step + 1, True
    return len(actions), False


@compiled
def note_markets(venue: Venue, trader: Trader, markets: Float64Grid, step: int) -> None:
    write_markets(venue, trader, markets[step])


@kernel
def write_markets(venue: Venue, trader: Trader, out: Float64s) -> None:
    """The venue's position in each of the trader's symbols, each one's mark, and then its task's notes."""
    count = len(trader.symbols)
    at = 2 * count
    for index in range(count):
        symbol = trader.symbols[index]
        market = venue.markets[market_index(venue, symbol.symbol_id)]
        out[index], out[count + index] = market.position.qty / SCALE, market.mark / SCALE
        if len(symbol.quoting):
            at = write_quote_notes(symbol, out, at)
        elif len(symbol.parent):
            at = write_parent_notes(symbol, out, at)
