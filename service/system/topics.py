"""Tells whoever has subscribed, at once and in the order of subscribing."""

from collections.abc import Callable
from typing import Generic, TypeVarTuple

Message = TypeVarTuple("Message")


class Topic(Generic[*Message]):
    def __init__(self) -> None:
        self._subscribers: list[Callable[[*Message], object]] = []

    def subscribe(self, subscriber: Callable[[*Message], object]) -> None:
        self._subscribers.append(subscriber)

    def publish(self, *message: *Message) -> None:
        for subscriber in self._subscribers:
            subscriber(*message)
