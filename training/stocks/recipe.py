"""What to train on bars."""

from typing import ClassVar

from pydantic import Field

from tapewise.strategies.bars.settings import Allocation
from tapewise.training.learning.recipe import BaseRecipe


class BarRecipe(BaseRecipe):
    """docs/stocks.md explains each key."""

    is_always_discrete: ClassVar[bool] = True

    window_size: int = Field(default=30, ge=1, le=100_000)
    allocation: Allocation = "equal"
    turbulence_threshold: float | None = None
    risk_column: str = "turbulence"
