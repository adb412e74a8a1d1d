"""What a bundle says of the stock env that its model was trained on."""

from typing import Any

import numpy as np

from tapewise.strategies.bars.manifest import BarManifest, training_tape_of
from tapewise.training.stocks.setup import StockSetup


def manifest_of(env: StockSetup, **network: Any) -> BarManifest:
    first = env._prices[(env._prices > 0).argmax(axis=0), np.arange(env.stock_dim)]
    return BarManifest(
        bars=env._settings,
        symbol_names=dict(enumerate(env.tickers, 1)),
        first_prices={i: price or 1.0 for i, price in enumerate(first.tolist(), 1)},
        observation_builder=None,
        venue=env.spot_stack("close").profile,
        equity=env.initial_amount,
        tape=training_tape_of(env._bars),
        **network,
    )
