"""A venue lives in its one package, and its client is a subclass of ccxt's."""

import re
from pathlib import Path

import ccxt
import ccxt.pro
import pytest

import tapewise as tw
from tapewise.service.adapters import registry
from tapewise.service.adapters.base.client import Client
from tapewise.service.adapters.clients import new_client

from support.exchange import VENUES
from support.live import stage_of

SERVICE = Path(registry.__file__).resolve().parents[1]
OWN_METHODS = {"choose_spot", "use_demo", "hang_up", "load_key", "parse"}


def test_no_other_part_of_the_service_names_a_venue():
    naming = {
        str(path.relative_to(SERVICE))
        for path in SERVICE.rglob("*.py")
        for venue in re.findall("binance|bybit|okx|deribit", path.read_text().lower())
        if venue not in path.relative_to(SERVICE).parts
    }
    assert naming == {"adapters/registry.py", "config.py"}  # the config has a default preset


@pytest.mark.parametrize("venue", [*registry.ADAPTERS, "kraken"])
def test_ccxt_still_has_every_method_that_we_override(venue):
    ours = [kind for kind in type(new_client(venue)).__mro__ if issubclass(kind, Client)][1:]
    methods = {
        name for kind in ours for name, each in vars(kind).items() if callable(each) and name[0] != "_"
    }
    assert {name for name in methods if not hasattr(getattr(ccxt.pro, venue), name)} == OWN_METHODS


@pytest.mark.parametrize("venue", VENUES)
async def test_a_trading_client_has_no_method_overwritten_and_is_left_as_it_was(venue, tmp_path):
    async with stage_of(venue, tmp_path) as stage, stage.rig(client={"enableRateLimit": True}) as rig:
        client = rig.client
        assert not [name for name in vars(client) if callable(getattr(Client, name, None))]
    assert (client.governor, client.enableRateLimit) == (None, True)


async def test_a_callers_own_subclass_keeps_its_overrides(tmp_path):
    class Counting(ccxt.pro.bybit):
        calls = 0

        async def fetch(self, *args):
            self.calls += 1
            return await super().fetch(*args)

    async with stage_of("bybit", tmp_path) as stage, tw.point_at(Counting(), stage.exchange.url) as client:
        await client.fetch_time()
        assert (isinstance(client, Counting), client.calls) == (True, 1)


def test_a_blocking_client_can_be_pointed_too():
    client = tw.point_at(ccxt.bybit(), "http://127.0.0.1:1")
    with pytest.raises(ccxt.NotSupported, match="does not dial elsewhere"):
        client.fetch("http://127.0.0.1:2/")
