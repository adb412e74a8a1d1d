"""A position's stop does its work at the venue while the daemon is dead."""

import polars as pl
import pytest

from support.daemon import eventually
from support.exchange import ALL_VENUES, SPOT
from support.rehearsal import holding, rehearsal

STOP = "--limit", "stop_loss_pct=5"


@pytest.mark.parametrize("venue", ALL_VENUES)
def test_a_stop_outlives_sigkill_and_its_fill_is_booked_at_the_restart(tmp_path, venue):
    prices = [100.0] * 1_500 + [90.0] * 1_500
    with rehearsal(
        tmp_path, venue, ["SOL/USDT" if venue == SPOT else "SOLUSDT"], serve_flags=(), prices=prices
    ) as live:
        if venue == SPOT:
            live.inject("fee_currency")  # so that the position is a whole coin

        def stops():
            return [
                (o["price"], o["quantity"], o["state"])
                for o in live.record()["orders"]
                if o["type"] == "stop"
            ]

        live.hold(1)
        with live.daemon(*STOP):
            eventually(lambda: stops() == [(95, 1, "open")])
        live.hold(0)
        live.server.ask("/tapewise/step?rows=1500", b"")
        assert (stops(), live.is_flat()) == ([(95, 1, "filled")], True)
        with live.daemon(*STOP) as daemon:
            status = holding(daemon, 0)
            live.command("export", "state", "tables")
        assert (status["fills"], status["risk_state"]) == (2, "running")
        orders = pl.read_csv(tmp_path / "tables" / "orders.csv")
        assert orders.select("type", "is_protective", "state").rows() == [
            ("stop", 1, "filled"),
            ("market", 0, "filled"),
        ]
