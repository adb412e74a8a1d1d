"""A learner's rollout: the bundle's own network, with noise on its outputs, steps many envs many times."""

from typing import NamedTuple

from tapewise.strategies.bundles.deciding import pick_action
from tapewise.strategies.bundles.kernels import Program, apply_layers, scale_outputs
from tapewise.strategies.engine.observation import write_observation
from tapewise.training.engine.episode import Episode, StepResult
from tapewise.training.engine.sharing import Shared
from tapewise.training.engine.venue_step import finish_step, open_step, run_to_decision
from tapewise.venue.compiler import (
    Float32Grid,
    Float32s,
    Float64Grid,
    Float64s,
    Int64s,
    Table,
    array_kernel,
    compiled,
    without_gil,
)
from tapewise.venue.engine.state import Venue
from tapewise.venue.events import Events


class Explorer(NamedTuple):
    program: Program  # it starts with a frame stack, and gives one more number than it scales: the value
    choices: Float64s  # as a Decider's
    # A row an env:
    states: Float32Grid
    observations: Float32Grid
    actions: Float64Grid
    next_rows: Int64s
    # A row a step, with each env's steps together:
    noise: Float32Grid
    frames: Float32Grid
    outputs: Float32Grid
    rewards: Float64s


@array_kernel
def _choose(explorer: Explorer, env: int) -> None:
    program, state, row = explorer.program, explorer.states[env], explorer.next_rows[env]
    apply_layers(program, state, explorer.observations[env])
    frames, outputs, noise = explorer.frames[row], explorer.outputs[row], explorer.noise[row]
    for index in range(len(frames)):
        frames[index] = state[1 + index]
    for index in range(len(outputs)):
        outputs[index] = program.scratch[index]
    for index in range(len(noise)):
        program.scratch[index] += noise[index]
    scale_outputs(program.network, program.scratch, explorer.actions[env])


@compiled
@without_gil
def choose_actions(explorer: Explorer, chosen: Int64s) -> None:
    """For envs that Python must step."""
    for place in range(len(chosen)):
        _choose(explorer, chosen[place])


@compiled
@without_gil
def estimate_values(explorer: Explorer, states: Float32Grid, chosen: Int64s, out: Float32s) -> None:
    """`states` is a copy, as no action follows."""
    for place in range(len(chosen)):
        env = chosen[place]
        apply_layers(explorer.program, states[env], explorer.observations[env])
        out[env] = explorer.program.scratch[explorer.outputs.shape[1] - 1]


@compiled
@without_gil
def explore(
    venues: Table[Venue],
    episodes: Table[Episode],
    events: Events,
    shared: Shared,
    rows: Float32Grid,
    results: Table[StepResult],
    explorer: Explorer,
    chosen: Int64s,
) -> None:
    """Each env goes on until its rows are full or its episode ends, and so stays in the processor's cache."""
    steps = len(explorer.rewards) // len(explorer.states)
    for place in range(len(chosen)):
        env = chosen[place]
        venue, episode, action = venues[env], episodes[env], explorer.actions[env]
        while explorer.next_rows[env] < (env + 1) * steps:
            _choose(explorer, env)
            pick_action(explorer.choices, action)
            open_step(venue, episode, events, shared, action)
            run_to_decision(venue, episode, events, shared, rows)
            results[env] = result = finish_step(venue, episode)
            write_observation(episode.trader, explorer.observations[env])
            explorer.rewards[explorer.next_rows[env]] = result.reward
            explorer.next_rows[env] += 1
            if result.terminated or result.truncated:
                break
