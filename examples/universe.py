"""Learn one network on twelve coins whose leaders go on leading, and trade six others with it."""

import numpy as np
import polars as pl

import tapewise as tw


def coins(names: str, first_hour: int, hours: int = 1_500) -> pl.DataFrame:
    rng = np.random.default_rng(first_hour)
    moves = rng.normal(0, 0.005, (hours, len(names)))
    for hour in range(1, hours):
        moves[hour] += 0.4 * (moves[hour - 1] - moves[hour - 1].mean())
    closes = np.round(100 * np.exp(moves.cumsum(axis=0)), 2)
    times = 1_767_225_600 + 3_600 * (first_hour + np.arange(hours - 1))
    return pl.concat(
        pl.DataFrame({"time": times, "symbol": f"{name}USDT", "open": own[:-1], "close": own[1:]})
        for name, own in zip(names, closes.T, strict=True)
    )


features = {
    "lead": 'demean(change(log(close("1h")), 1))',
    "place": 'rank(change(log(close("1h")), 4))',
    "held": "position",
}
bundle = tw.train(coins("ABCDEFGHIJKL", 0), task="portfolio", shared=True, features=features, steps=300_000)

result = tw.evaluate(bundle, coins("UVWXYZ", 2_000), report="universe.html")
print(f"{result.verdict}: {result.return_pct:+.0f}%")
print(f"equal weights: {result.baselines['equal_weight']['return_pct']:+.0f}%")
