"""What an action asks for, in prices and quantities."""

from typing import Any

from tapewise.strategies.actions import DiscreteActions, continuous_action, numbers_of, warn_of_clipping
from tapewise.strategies.engine.decoding import Intent, decode, is_finite, is_in_range
from tapewise.strategies.engine.state import Rules
from tapewise.strategies.settings import ActionSettings, ReferencePrice
from tapewise.venue.messages import NO_PRICE, SIDE_NAMES, TIF_NAMES, Tif
from tapewise.venue.units import SCALE, positive_units, to_units


class ActionDecoder:
    """`qty` is the position that a discrete action takes: by default, `max_position`."""

    def __init__(
        self,
        *,
        max_position: float = 1.0,
        tick_size: float = 0.01,
        max_price_offset_ticks: int = 50,
        lot_size: float | None = None,
        min_notional: float | None = None,
        reference_price: ReferencePrice = "last",
        qty: float | None = None,
    ) -> None:
        self.max_position, self.qty = max_position, qty
        self.tick_size, self.lot_size, self.min_notional = tick_size, lot_size, min_notional
        self.max_price_offset_ticks, self.reference_price = max_price_offset_ticks, reference_price
        self._settings = ActionSettings.checked(
            **{name: getattr(self, name) for name in ActionSettings.model_fields}
        )
        self._discrete = DiscreteActions(self._settings)
        self._rules = Rules.allocate()
        self._settings.write(self._rules)

    def decode(self, action: Any, mid_price: float, current_position: float) -> dict[str, Any]:
        """The order that would reach the action's target if no other were working."""
        numbers = numbers_of(action)
        share, offset, tif = (
            self._discrete.one(numbers) if numbers.size == 1 else continuous_action(numbers)
        ).tolist()
        mid, position = positive_units(mid_price, "mid_price"), to_units(current_position, "current_position")
        intent = Intent(position, 0, 0, NO_PRICE, 0, Tif.GTC)
        if is_finite(share, offset, tif):
            if not is_in_range(self._rules, share, offset, tif):
                warn_of_clipping()
            intent = decode(self._rules, share, offset, tif, mid, position)
        return {
            "order_type": "limit" if intent.price else "market" if intent.side else "hold",
            "side": SIDE_NAMES[intent.side],
            "quantity": intent.qty / SCALE,
            "price": intent.price / SCALE if intent.price else None,
            "tif": TIF_NAMES[intent.tif],
            "target_position": intent.target / SCALE,
            "delta": (intent.target - position) / SCALE,
        }
