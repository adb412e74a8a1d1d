"""Notices a stream that has gone silent while its socket stays up."""

import math
import time
from collections.abc import Iterable, Sequence

from tapewise.service.adapters.base.intake import Channel
from tapewise.service.adapters.base.reader import StreamBroken
from tapewise.venue.errors import InputError

_MAX_PATIENCE = 16
_SUSPENDED_S = 1.0


class Watchdog:
    """A market may just be quiet, so the wait doubles each time that a new connection brings nothing."""

    def __init__(self, max_age_s: float | None) -> None:
        if max_age_s is not None and not 0 < max_age_s < math.inf:
            raise InputError(f"the maximum data age must be a number of seconds above 0, not {max_age_s!r}")
        self._max_age_s = max_age_s or math.inf
        self._patience, self._checked_at = 1, time.monotonic()

    def check(self, channels: Iterable[Channel], streams: Sequence[str], subscribed_at: float) -> None:
        earlier, self._checked_at = self._checked_at, time.monotonic()
        if self._checked_at - earlier > _SUSPENDED_S:  # then it was we who did not listen
            return
        heard_at, stream, channel = min(
            (
                (channel.heard_at.get(stream, 0.0), stream, channel)
                for channel in channels
                for stream in streams
            ),
            key=lambda each: each[0],
        )
        if heard_at > subscribed_at:
            self._patience = 1
        age_s = time.monotonic() - max(heard_at, subscribed_at)
        if age_s > self._patience * self._max_age_s:
            self._patience = min(2 * self._patience, _MAX_PATIENCE)
            channel.counts["silences"] += 1
            raise StreamBroken(f"the {stream} stream of {channel.symbol} was silent for {age_s:.1f} s")
