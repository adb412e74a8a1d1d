"""Learn to quote in a market with informed takers, and set the policy beside the closed form."""

import tapewise as tw

past, later = (
    tw.synthesize(trades=60_000, seed=seed, signal=1.0, market="avellaneda-stoikov") for seed in (1, 2)
)
features = {
    "flow": 'ema(side, "10s")',
    "trend": 'change(mid, "10s")',
    "inventory": "position",
}
bundle = tw.train(past, task="quote", features=features, quote_size=1, steps=400_000, out="quote.bundle")
result = tw.evaluate(bundle, later, report="quote.html")

print(f"objective: {result.objective_pct:+.0f}%")
for name in ("glft", "fixed_spread"):
    low, high = result.baselines[name]["lead_interval_pct"]
    print(f"ahead of {name} by {low:+.0f}% to {high:+.0f}%")
