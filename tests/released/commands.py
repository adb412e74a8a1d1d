"""The commands that made the stored files, and that go on from them. Paths count from a copy of `files/`."""

# Two of the risk limits bind, so the gate's memory matters. The venue's rate limits never do.
_LIMITS = ("--limit=max_position=0.3", "--limit=max_orders_per_minute=40", "--limit=max_daily_loss=500")

# By the name of the state folder.
PAPER_RUNS = {
    "on-tape": ("--tape", "tape", "--policy", "trades.bundle", *_LIMITS),
    "on-bars": ("--bars", "bars.csv", "--policy", "bars.bundle"),
    "paused": ("--tape", "tape", "--strategy", "market-maker", "--venue", "binance_um_futures"),
}
JOURNALS = (*PAPER_RUNS, "live")

# Three rounds of one update each.
TRAINING = ("--tape=tape", "--symbol=BTCUSDT", "--decision-interval=1s", "--steps=49152", "--seed=1")


def live_run(url):
    place = "--exchange", "binanceusdm", "--url", url, "--symbol", "BTC/USDT:USDT"
    limits = "--limit=max_position=0.1", "--limit=max_daily_loss=500"
    return "--live", *place, *limits, "--strategy", "released.live_plan:Planned", "--state", "live"
