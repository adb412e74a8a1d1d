"""Tells whoever has subscribed, at once and in the order of subscribing."""

from collections.abc import Callable
from typing import Generic, TypeVarTuple

Message = TypeVarTuple("Message")


class Topic(Generic[*Message]):
    def __init__(self) -> None:
        self._subscribers: list[Callable[[*Message], object]] = []

    def subscribe(self, subscriber: Callable[[*Message], object]) -> None:
        self._subscribers.append(subscriber)

    def unsubscribe(self, subscriber: Callable[[*Message], object]) -> None:
        """It may be called while a message is being published."""
        self._subscribers = [each for each in self._subscribers if each != subscriber]

    def publish(self, *message: *Message) -> None:
        for subscriber in self._subscribers:
            subscriber(*message)
