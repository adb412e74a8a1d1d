"""OKX's account stream. It takes two sockets, as stops have their own."""

import asyncio
import base64
import hmac
from collections.abc import Callable
from typing import Any

from tapewise.service.adapters.base.rest import Refused, RestClient
from tapewise.service.system.tasks import until_one_ends

_PING_S = 20.0  # a socket that is silent for 30 s is closed
_STALE_LOGIN = "60004", "60006"
_CHANNELS = {
    "private": [
        {"channel": "orders", "instType": "SWAP"},
        {"channel": "liquidation-warning", "instType": "SWAP"},
        {"channel": "balance_and_position"},
    ],
    "business": [{"channel": "orders-algo", "instType": "SWAP"}],
}


async def follow_account(
    rest: RestClient, on_connected: Callable[[], None], on_message: Callable[[Any], None], upkeep_s: float
) -> None:
    """Until either connection ends."""
    awaited = {each["channel"] for channels in _CHANNELS.values() for each in channels}

    async def ping(socket: Any) -> None:
        while True:
            await asyncio.sleep(min(_PING_S, upkeep_s))
            await socket.send_str("ping")

    async def read(socket: Any, access: str) -> None:
        async for message in rest.messages(socket):
            match message.get("event"):
                case "error" | "channel-conn-count-error":
                    if message.get("code") in _STALE_LOGIN:
                        rest.clock_was_refused.set()
                    raise Refused(f"the stream refused a request: {message.get('msg') or message['event']}")
                case "login":
                    await socket.send_json({"op": "subscribe", "args": _CHANNELS[access]})
                case "subscribe" if awaited:
                    awaited.discard(message["arg"]["channel"])
                    if not awaited:
                        deadline.reschedule(None)
                        on_connected()
                case None:
                    on_message(message)

    async def follow(access: str) -> None:
        async with rest.socket(rest.exchange.get_url("", access)) as socket:
            await socket.send_json({"op": "login", "args": [_proof(rest)]})
            await until_one_ends(read(socket, access), ping(socket))

    async with asyncio.timeout(rest.exchange.timeout / 1000) as deadline:
        await until_one_ends(*map(follow, _CHANNELS))


def _proof(rest: RestClient) -> dict[str, str]:
    keys, seconds = rest.exchange, str(rest.clock.now_ms() // 1000)
    digest = hmac.digest(keys.secret.encode(), f"{seconds}GET/users/self/verify".encode(), "sha256")
    signature = base64.b64encode(digest).decode()
    return {"apiKey": keys.apiKey, "passphrase": keys.password, "timestamp": seconds, "sign": signature}
