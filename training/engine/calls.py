"""The episode's entry points from Python."""

from tapewise.strategies.engine.observation import write_observation
from tapewise.training.engine.episode import Episode, StepResult
from tapewise.training.engine.fetching import (
    Footprint,
    fetch_events,
    fetch_half,
    fetch_row,
)
from tapewise.training.engine.ideal_step import run_ideal_step
from tapewise.training.engine.sharing import Shared
from tapewise.training.engine.venue_step import finish_step, open_step, run_to_decision
from tapewise.training.engine.warming import warm_trader
from tapewise.venue.compiler import (
    Float32Grid,
    Float32s,
    Float64Grid,
    Float64s,
    Int64s,
    Table,
    compiled,
    without_gil,
)
from tapewise.venue.engine.state import Venue
from tapewise.venue.events import Events


@compiled
def step_one(
    venue: Venue,
    episode: Episode,
    events: Events,
    rows: Float32Grid,
    action: Float64s,
    out: Float32s,
    results: Table[StepResult],
) -> bool:
    """False if it stopped short, as `run_to_decision` can: then call again."""
    open_step(venue, episode, events, None, action)
    if not run_to_decision(venue, episode, events, None, rows):
        return False
    results[0] = finish_step(venue, episode)
    write_observation(episode.trader, out)
    return True


@compiled
@without_gil
def step_many(
    venues: Table[Venue],
    episodes: Table[Episode],
    footprint: Footprint,
    events: Events,
    shared: Shared,
    rows: Float32Grid,
    chosen: Int64s,
    actions: Float64Grid,
    out: Float32Grid,
    results: Table[StepResult],
) -> tuple[bool, bool]:
    """For venues that keep no fills. Return whether any episode ended, and whether any action was clipped."""
    has_ended = was_clipped = False
    for place in range(len(chosen)):
        index, ahead = chosen[place], chosen[min(place + 1, len(chosen) - 1)]
        venue, episode = venues[index], episodes[index]
        fetch_half(footprint.episode_words, episodes[ahead], 0)
        open_step(venue, episode, events, shared, actions[index])
        fetch_half(footprint.episode_words, episodes[ahead], 1)
        run_to_decision(venue, episode, events, shared, rows)
        fetch_half(footprint.venue_words, venues[ahead], 0)
        results[index] = result = finish_step(venue, episode)
        fetch_half(footprint.venue_words, venues[ahead], 1)
        fetch_events(events, episodes[ahead].cursor)
        fetch_row(rows, episodes[ahead].row)
        write_observation(episode.trader, out[index])
        has_ended |= result.terminated or result.truncated
        was_clipped |= result.action_clipped
    return has_ended, was_clipped


@compiled
def step_ideal(
    episode: Episode,
    events: Events,
    rows: Float32Grid,
    share: float,
    out: Float32s,
    results: Table[StepResult],
) -> None:
    results[0] = run_ideal_step(episode, events, rows, share)
    write_observation(episode.trader, out)


@compiled
def warm(episode: Episode, events: Events) -> None:
    warm_trader(episode, events, None, None)
