"""Delivery to chat, mail and the rest, through Apprise."""

import asyncio
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import apprise
from pydantic import SecretStr

from tapewise.service.monitoring.outbox import Message, Outbox
from tapewise.venue.errors import InputError


def outboxes_for(addresses: Sequence[SecretStr]) -> list[Outbox]:
    logging.getLogger("apprise").disabled = True  # its lines can hold an address
    outboxes = []
    for number, address in enumerate(addresses, 1):
        messenger = apprise.Apprise()
        if not messenger.add(address.get_secret_value()):
            raise InputError(
                f"address {number} of `notify` is none that Apprise can read. "
                "One looks like tgram://BOT_TOKEN/CHAT_ID"
            )
        outboxes.append(
            Outbox(f"address {number} of notify", partial(_send, messenger, ThreadPoolExecutor(1)))
        )
    return outboxes


async def _send(messenger: apprise.Apprise, thread: ThreadPoolExecutor, message: Message) -> str | None:
    """Apprise blocks, and the event loop's own threads have the run's work to do."""
    terms = message["text"], message["title"], message["severity"]
    sending = thread.submit(messenger.notify, *terms, body_format=apprise.NotifyFormat.TEXT)
    return None if await asyncio.wrap_future(sending) else "it was not delivered"
