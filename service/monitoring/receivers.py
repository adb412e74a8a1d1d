"""All who are told of a daemon: its webhook, the addresses of `notify`, and its heartbeat's receiver."""

import asyncio
from contextlib import AsyncExitStack

from tapewise.service.config import RunConfig
from tapewise.service.engine.bus import EventBus
from tapewise.service.monitoring.notifications import Notifications
from tapewise.service.monitoring.outbox import Outbox, close_all
from tapewise.service.monitoring.status import StatusBoard


class Receivers:
    """The libraries that send are slow to load, so each is imported only if it is needed."""

    def __init__(self, config: RunConfig, title: str, bus: EventBus, resources: AsyncExitStack) -> None:
        self._config, self._resources, self._webhook = config, resources, None
        self._outboxes: list[Outbox] = []
        if config.notify:
            from tapewise.service.monitoring.messengers import outboxes_for

            self._outboxes = outboxes_for(config.notify)
        self._notifications = Notifications(list(self._outboxes), title)
        if config.webhook:
            from tapewise.service.monitoring.webhook import Webhook

            self._webhook = Webhook(config.webhook, title)
            self._outboxes.append(self._webhook.outbox)
            bus.alarms.subscribe(self._webhook.post)
        resources.push_async_callback(close_all, self._outboxes)

    @property
    def failures(self) -> int:
        return sum(outbox.failures for outbox in self._outboxes)

    def follow(self, board: StatusBoard) -> None:
        config = self._config
        if config.notify:
            self._notifications.follow(board, with_fills=config.notify_fills)
        if config.heartbeat:
            from tapewise.service.monitoring.webhook import keep_heartbeat

            beating = asyncio.create_task(keep_heartbeat(config.heartbeat, config.heartbeat_seconds))
            self._resources.callback(beating.cancel)

    def tell_of_stop(self, why: str, *, has_failed: bool) -> None:
        self._notifications.tell_of_stop(why, has_failed=has_failed)
        if self._webhook and has_failed:
            self._webhook.post("stopped", why)
