"""What a policy's features do."""

from typing import NamedTuple

from tapewise.training.evaluation.scores import Floats

TENTHS = 10


class Influence(NamedTuple):
    steps: int  # the run's first so many
    is_part: bool
    return_pct: float  # over those
    responses: dict[str, Floats]  # by feature: the mean target in each tenth of its values, lowest first
    losses_pct: dict[str, float]  # by feature or group: what the return loses when it is shuffled, most first
    gist: str  # what a target stands for
