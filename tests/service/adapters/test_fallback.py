"""What the fallback makes of a reply, with no table of the venue's codes."""

import pytest

from tapewise.service.adapters.base.rest import Refused
from tapewise.service.adapters.clients import gateway_for

from support.canned import canned_venue
from support.exchange import client_of


async def test_a_rate_limit_that_only_the_body_names_pauses_every_call():
    async with canned_venue("binanceusdm") as venue, client_of(venue, id="elsewhere") as client:
        venue.replies["time"] = {"code": 429, "msg": "Too many requests"}
        rest = gateway_for(client, allow_untested=True).rest
        with rest.governing(client), pytest.raises(Refused):
            await rest.attempt(client.fetch_time)
        assert rest.limiter.is_paused
