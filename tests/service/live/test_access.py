"""Reaching an account: addresses, keys, countries and kinds of account."""

import ccxt.pro
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

import tapewise as tw
from tapewise.service.assembly.modes import plan_run
from tapewise.service.config import RunConfig
from tapewise.service.data.feed import Feed

from support.daemon import KEYS
from support.exchange import BTC, COIN_VENUES, client_of
from support.live import PRICE, stage_of

NO_QUERIES = {"retry_s": 600}  # so only the stream can bring a fill
PEM = serialization.Encoding.PEM


@pytest.fixture(scope="module")
def rsa_key():
    return rsa.generate_private_key(65_537, 2_048)


def private_pem(key, password=None):
    lock = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    return key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, lock).decode()


def live_run(monkeypatch, folder, **exchange):
    """It is never opened, so it dials nothing."""
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    limits = {"max_position": 1, "max_daily_loss": 100}
    config = RunConfig(exchange=exchange | {"symbols": [BTC]}, strategy="hold", state=folder, limits=limits)
    return plan_run(config, True)


@pytest.mark.parametrize(("demo", "suffix"), [(False, ""), (True, "-demo")])
async def test_a_regional_hostname_is_in_every_address(monkeypatch, tmp_path, demo, suffix):
    run = live_run(monkeypatch, tmp_path, name="bybit", hostname="bybit.example", demo=demo)
    feed_client, trading_client = run.source.feed.client, run.broker.gateway.exchange
    gateway = run.broker.gateway
    assert run.broker.venue_name == f"bybit at api{suffix}.bybit.example"
    assert [
        feed_client.sign("v5/market/time", ["public"])["url"],
        trading_client.sign("v5/order/create", ["private"], "POST")["url"],
        feed_client.implode_hostname(feed_client.urls["api"]["ws"]["public"]["linear"]),
        gateway._stream_url(),
    ] == [
        f"https://api{suffix}.bybit.example/v5/market/time",
        f"https://api{suffix}.bybit.example/v5/order/create",
        "wss://stream.bybit.example/v5/public/linear",
        f"wss://stream{suffix}.bybit.example/v5/private",
    ]


def test_a_hostname_that_would_be_ignored_is_refused(monkeypatch, tmp_path):
    with pytest.raises(tw.InputError, match="no regional sites of binanceusdm"):
        live_run(monkeypatch, tmp_path, name="binanceusdm", hostname="binance.example")


@pytest.mark.parametrize("venue", COIN_VENUES)
async def test_an_rsa_key_signs_requests_and_opens_the_stream(venue, tmp_path, rsa_key, monkeypatch):
    # ccxt checks the key anew for each signature, which blocks the event loop for 60 ms or more.
    monkeypatch.setattr(getattr(ccxt.pro, venue), "rsa", None)
    public = rsa_key.public_key().public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    async with (
        stage_of(venue, tmp_path, {"api_secret": public.decode()}) as stage,
        stage.rig(client={"secret": private_pem(rsa_key)}, timing=NO_QUERIES) as rig,
    ):
        order_id = rig.hand.emit_limit_buy(1, PRICE - 100, 0.01)
        await rig.trade(PRICE - 200, is_buy=False)
        await rig.hear(order_id, "accepted", "filled")


@pytest.mark.parametrize("stage", COIN_VENUES, indirect=True)
@pytest.mark.parametrize("flaw", ["passphrase", "one line"])
async def test_a_private_key_that_cannot_be_read_is_named_and_not_shown(stage, rsa_key, flaw):
    secret = (
        private_pem(rsa_key, b"word") if flaw == "passphrase" else private_pem(rsa_key).replace("\n", r"\n")
    )
    with pytest.raises(tw.InputError, match="private key that cannot be read") as refusal:
        async with stage.rig(client={"secret": secret}, timing={"start_s": 0}):
            pass
    assert secret[100:120] not in str(refusal.value)


async def test_a_blocked_country_is_refused_at_the_first_answer(stage):
    stage.exchange.inject("blocked_country")
    with pytest.raises(tw.InputError, match=r"does not serve the country .* set exchange.hostname"):
        async with stage.rig():
            pass
    assert len(stage.exchange.requests) == 1


async def test_a_blocked_country_is_named_to_a_feed_too(stage):
    stage.exchange.inject("blocked_country")
    async with client_of(stage.exchange, stage.venue, apiKey="", secret="") as client:
        with pytest.raises(tw.InputError, match="does not serve the country"):
            await Feed(client, {1: BTC}).load()


async def test_a_block_in_the_midst_of_a_run_is_no_rate_limit(rig):
    rig.exchange.inject("blocked_country")
    await rig.hear(rig.hand.emit_limit_buy(1, PRICE - 100, 0.01), "rejected: venue_refused")
    assert not rig.connection.gateway.rest.limiter.is_paused
    for _ in range(3):
        await rig.connection.sync.reconcile()
    assert "does not serve the country" in rig.broker.risk_reason
    rig.exchange.faults.clear()
    await rig.assert_in_sync()


@pytest.mark.parametrize(
    ("kind", "words"), [("credits", "wallet in BNFCR"), ("multi_assets", "multi-assets")]
)
async def test_an_account_whose_equity_would_be_misread_is_refused(stage, kind, words):
    stage.exchange.inject("account_kind", kind=kind)
    words = {"bybit": "holds USDC but no USDT", "okx": "multi-assets margin mode"}.get(stage.venue, words)
    with pytest.raises(tw.InputError, match=words):
        async with stage.rig():
            pass
    stage.exchange.inject("account_kind", kind="single_asset")
    async with stage.rig() as rig:  # the refusal has left nothing in the journal
        assert (rig.broker.risk_reason, rig.connection.ledger.wallet) == (None, 10_000)
