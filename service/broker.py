"""What a Runner needs of a broker."""

from abc import ABC, abstractmethod

from tapewise.strategies.views import Signal
from tapewise.venue.errors import RunError
from tapewise.venue.events import Events
from tapewise.venue.instruments import SymbolRegistry
from tapewise.venue.messages import Event, Report, Request


class Broker(ABC):
    def __init__(self, registry: SymbolRegistry) -> None:
        self.registry = registry
        self._is_attached = False

    def on_signal(self, signal: Signal) -> None:
        if not self._is_attached:
            raise RunError(
                "this broker is attached to no Runner, so nobody would hear of its fills. "
                "Give the Runner the broker itself, or its on_signal: Runner(registry, broker.on_signal)"
            )
        self._send(signal._request)

    def _attach(self) -> None:
        if self._is_attached:
            raise RunError("this broker already serves a Runner: make a new broker for a new run")
        self._is_attached = True

    @abstractmethod
    def _sync_symbols(self) -> None:
        """The registry may have grown."""

    @abstractmethod
    def _wallet(self) -> float: ...

    @abstractmethod
    def _send(self, request: Request) -> None: ...

    @abstractmethod
    def _show_event(self, event: Event) -> bool:
        """Return whether reports are waiting."""

    @abstractmethod
    def _show_events(self, events: Events, start: int, stop: int) -> int:
        """Go as far as the first event that brings reports, and return its index; else `stop`."""

    @abstractmethod
    def _take_reports(self) -> list[Report]: ...
