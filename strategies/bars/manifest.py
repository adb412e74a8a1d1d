"""What a bundle of the stock env says about itself."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from tapewise.replay.bars.bars import Bars
from tapewise.replay.bars.prints import CLOSE_DELAY_NS
from tapewise.strategies.bars.policy import PAPER_ONLY, BarPolicy
from tapewise.strategies.bars.settings import BarSettings, Costs
from tapewise.strategies.bundles.manifest import Manifest, TrainingTape
from tapewise.strategies.settings import ActionSettings, PolicySettings, SymbolSettings
from tapewise.strategies.tasks.parent_order import Orders, check_order_for
from tapewise.venue.errors import InputError
from tapewise.venue.profile import VenueProfile
from tapewise.venue.units import SCALE

if TYPE_CHECKING:
    from tapewise.strategies.bundles.bundle import Bundle

NO_STATE_ON_BARS = (
    "a policy on bars keeps no state, so it takes no recurrent model and no frame stack: "
    "train a feed-forward model, and show it the past with the env's window_size"
)


class BarManifest(Manifest):
    data_flag: ClassVar[str] = "bars"
    checks_steps: ClassVar[bool] = False  # it sends market orders for whole shares
    discrete_targets: ClassVar[tuple[float, ...]] = 0, 1

    bars: BarSettings

    is_discrete: ClassVar[bool] = True
    outputs_a_symbol: ClassVar[int] = 2  # the scores of a sale and a buy

    @property
    def settings(self) -> PolicySettings:
        """Only the symbols' rules mean anything: any price, and whole shares."""
        rules = SymbolSettings(action=ActionSettings(tick_size=1 / SCALE, lot_size=1.0))
        return PolicySettings.checked(dict.fromkeys(self.symbol_names, rules), is_keyed=True)

    @property
    def costs(self) -> Costs:
        return [self.venue.taker_costs(i, name) for i, name in sorted(self.symbol_names.items())]

    def policy(self, bundle: "Bundle", order: Orders | None) -> BarPolicy:
        check_order_for(self.settings.task, order)
        return BarPolicy(bundle, self.bars, self.symbol_names, self.costs)

    def fixed_flags(self) -> dict[str, Any]:
        return self.bars.model_dump(include={"window_size", "allocation", "turbulence_threshold"})

    def on_venue(self, venue: VenueProfile) -> tuple[Self, list[str]]:
        """It sizes its buys by the costs of the venue that it is on."""
        check_spot(venue)
        moved = self.model_copy(update={"venue": venue})
        return moved, ["the venue's costs differ"] * (moved.costs != self.costs)

    def renumbered(self, new_ids: Mapping[int, int]) -> Self:
        if list(new_ids) == list(new_ids.values()):
            return self
        venue = self.venue.with_costs(dict(zip(new_ids.values(), self.costs, strict=True)))
        return super().renumbered(new_ids).model_copy(update={"venue": venue})

    def check_state(self) -> None:
        raise InputError(NO_STATE_ON_BARS)

    def check_on_trades(self) -> None:
        self.bars.check_on_trades()

    def check_live(self) -> None:
        raise InputError(PAPER_ONLY)


def check_spot(venue: VenueProfile) -> None:
    if venue.market != "spot":
        raise InputError(f"bars are traded on a spot venue, and {venue.name} is not one: use --venue spot")


def training_tape_of(bars: Bars) -> TrainingTape:
    """Each close counts as a trade."""
    first_ns, last_ns = (bars.ts_ns[[0, -1]] + CLOSE_DELAY_NS).tolist()
    return TrainingTape(
        fingerprint=bars.fingerprint(),
        first_ts_ns=first_ns,
        last_ts_ns=last_ns,
        trades=int(np.count_nonzero(~np.isnan(bars.close))),
        prints=None,
        has_book=False,
    )
