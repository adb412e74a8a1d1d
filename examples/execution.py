"""Learn to work an order of about 0.05 BTC in a minute, then sell 0.08 with it on paper."""

import tapewise as tw

past, later = (tw.synthesize(trades=40_000, seed=seed, signal=0.3) for seed in (1, 2))
bundle = tw.train(past, task="execute", quantity=0.05, within="1m", steps=400_000, out="execute.bundle")

result = tw.evaluate(bundle, later)
for name, baseline in result.baselines.items():
    print(f"{baseline['saving_bps']:+.2f} bp saved over {name}")

registry = tw.SymbolRegistry()
registry.add_symbol("binanceusdm", "BTCUSDT", tick_size=0.1, lot_size=0.001, min_notional=50)
policy = bundle.policy(order=tw.ParentOrder(side="sell", quantity=0.08, within="90s"))
runner = tw.Runner(registry, tw.PaperBroker(registry, bundle.stack()))
runner.add_strategy(policy)
runner.start()
runner.replay(later)
runner.stop()
print(
    "sold {filled} at {average_price:,.1f}, a shortfall of {shortfall_bps:.2f} bp".format(**policy.progress())
)
