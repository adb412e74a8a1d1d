"""Numbers and refusals, as the venues' protocols need them."""

import json
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, TypeAlias

from tapewise.replay.source import UNITS
from tapewise.venue.units import MAX_AMOUNT, MS_NS

Json: TypeAlias = dict[str, Any]
DAY_MS = 86_400_000
_AMOUNT = re.compile(r"[0-9]{1,20}(\.[0-9]{0,20})?")
_INTEGER = re.compile(r"-?[0-9]{1,19}")

to_json = json.JSONEncoder(separators=(",", ":")).encode


class Refusal(Exception):
    """An error reply: the venue's code and message, and the HTTP status if it is not the usual one."""

    def __init__(
        self, code: int, message: str, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.code, self.message, self.status, self.headers = code, message, status, dict(headers or {})
        self.data: Any = None  # what a venue sends beside them


class BadParameter(Exception):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name


class Parameters(dict[str, str]):
    """A request's parameters. One that is malformed, or missing with no default, is a BadParameter."""

    def text(self, name: str) -> str:
        if not self.get(name):
            raise BadParameter(name)
        return self[name]

    def choice(self, name: str, choices: Iterable[str], default: str | None = None) -> str:
        value = self.get(name) or default
        if value is None or value not in choices:
            raise BadParameter(name)
        return value

    def flag(self, name: str) -> bool:
        value = self.get(name, "false").lower()
        if value not in ("true", "false"):
            raise BadParameter(name)
        return value == "true"

    def integer(self, name: str, default: int | None = None, least: int = 0, most: int = 2**63 - 1) -> int:
        if not self.get(name) and default is not None:
            return default
        if not (_INTEGER.fullmatch(self.text(name)) and least <= int(self[name]) <= most):
            raise BadParameter(name)
        return int(self[name])

    def span_ms(self, now_ns: int, longest_ms: int, too_long: Refusal) -> range:
        """From `startTime` to `endTime`. What is not given makes it the longest, or else the latest."""
        start_ms = self.integer("startTime", self.integer("endTime", ms(now_ns)) - longest_ms)
        end_ms = self.integer("endTime", start_ms + longest_ms if "startTime" in self else 2**62)
        if "endTime" in self and end_ms - start_ms > longest_ms:
            raise too_long
        return range(start_ms, end_ms + 1)

    def units(self, name: str) -> int:
        """A price or quantity above zero."""
        units = Decimal(self[name]) * UNITS if _AMOUNT.fullmatch(self.text(name)) else Decimal(0)
        if not 0 < units <= MAX_AMOUNT * UNITS or units % 1:
            raise BadParameter(name)
        return int(units)


def decimal(units: int, places: int = 0) -> str:
    """With at least that many decimal places, and more if it needs them."""
    digits = str(abs(units)).zfill(9)
    fraction = digits[-8:].rstrip("0").ljust(places, "0")
    return f"{'-' if units < 0 else ''}{digits[:-8]}{'.' if fraction else ''}{fraction}"


def money(amount: float) -> str:
    return decimal(round(amount * UNITS))


def ms(ts_ns: int) -> int:
    return ts_ns // MS_NS
