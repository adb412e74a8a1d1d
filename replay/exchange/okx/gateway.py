"""OKX's signatures, rate limits and reply envelope."""

import json
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, TypeVar

from tapewise.replay.exchange.faults import Faults
from tapewise.replay.exchange.gateway import ApiCall, Cause, Endpoints, Meter, RestApi, Route
from tapewise.replay.exchange.listing import Listing
from tapewise.replay.exchange.okx.swaps import Swap, Swaps
from tapewise.replay.exchange.site import Site
from tapewise.replay.exchange.wire import BadParameter, Json, Parameters, Refusal

T = TypeVar("T")
WINDOW_MS = 30_000
_FIRST_ORDER_CODE = 51_001  # from here on, the refusal of an order comes in its row


class OkxRestApi(RestApi):
    """A route's weight is how many calls of it are allowed in two seconds."""

    country_block = 403, "This service is not available in your country or region."

    def __init__(self, site: Site, faults: Faults) -> None:
        super().__init__(site, faults)
        self.swaps = Swaps(site.core)
        self._meters: dict[tuple[str, str], Meter] = {}

    def parse(self, call: ApiCall) -> Parameters:
        """Of a batch, only one with a single entry is served."""
        if call.request.method == "GET":
            return Parameters({name: value for name, value in call.request.query.items() if value})
        try:
            body = json.loads(call.body)
            [entry] = body if isinstance(body, list) else [body]
            return Parameters(
                {name: str(value) for name, value in entry.items() if value not in (None, "", [])}
            )
        except (ValueError, AttributeError, RecursionError):
            raise BadParameter("body") from None

    def charge(self, route: Route, call: ApiCall) -> None:
        """Orders and cancels meet the limits of the simulated venue's profile instead."""
        if route.kind == "query" and isinstance(route.weight, int):
            meter = self._meters.setdefault((route.method, route.path), Meter(route.weight, 2))
            if not meter.admits(1):
                raise self.refusal("throttle", "")

    def authenticate(self, route: Route, call: ApiCall) -> None:
        request, site = call.request, self.site
        key, password, sent, signature = (
            request.headers.get(f"OK-ACCESS-{name}", "")
            for name in ("KEY", "PASSPHRASE", "TIMESTAMP", "SIGN")
        )
        if not site.knows_key(key):
            raise Refusal(50111, "Invalid OK-ACCESS-KEY", 401)
        if not site.knows_password(password):
            raise Refusal(50105, "Request header OK-ACCESS-PASSPHRASE incorrect.", 401)
        try:
            sent_ms = datetime.fromisoformat(sent).timestamp() * 1_000
        except (ValueError, OverflowError):
            raise Refusal(50112, "Invalid OK-ACCESS-TIMESTAMP", 401) from None
        if abs(site.server_ms() - sent_ms) > WINDOW_MS:
            raise Refusal(50102, "Timestamp request expired", 401)
        signed = (sent + request.method + request.raw_path).encode(errors="replace") + call.body
        if not site.signed(signed, signature, in_base64=True):
            raise Refusal(50113, "Invalid Sign", 401)
        if site.server_ms() > Parameters(expTime=request.headers.get("expTime", "")).integer(
            "expTime", 2**62
        ):
            raise Refusal(50036, "expTime can't be earlier than the current system time.")

    def envelope(self, outcome: Any) -> tuple[int, Any]:
        """Most errors come with status 200."""
        if not isinstance(outcome, Refusal):
            return 200, {"code": "0", "msg": "", "data": outcome}
        if outcome.data:
            row = outcome.data | {"sCode": str(outcome.code), "sMsg": outcome.message}
            return 200, {"code": "1", "msg": "All operations failed", "data": [row]}
        return outcome.status or 200, {"code": str(outcome.code), "msg": outcome.message, "data": []}

    def refusal(self, cause: Cause, detail: str) -> Refusal:
        match cause:
            case "parameter":
                return Refusal(51000, f"Parameter {detail} error", 400)
            case "symbol":
                return Refusal(51001, "Instrument ID does not exist.")
            case "overload":
                return Refusal(50004, "API endpoint request timeout.", 400)
            case "throttle":
                return Refusal(50011, "Too Many Requests", 429)
            case "scripted":
                return order_refusal(int(detail or 51024), "The order is refused.")
            case "read_only":
                return Refusal(50120, "This API key doesn't have permission to use this function.", 401)
            case "delisted":
                return order_refusal(51027, "Contract expired.")
            case "too_large":
                return order_refusal(51202, "Market order amount exceeds the maximum amount.")

    def swap(self, name: str) -> Swap:
        if (swap := self.swaps.named(name)) is None:
            raise self.refusal("symbol", "")
        return swap

    def listing(self, call: ApiCall) -> Listing:
        return self.swap(call.parameters.text("instId")).listing


class OkxEndpoints(Endpoints):
    def __init__(self, gateway: OkxRestApi) -> None:
        super().__init__(gateway)
        self._swaps, self._named = gateway.swaps, gateway.swap

    def _swap(self, call: ApiCall) -> Swap:
        return self._named(call.parameters.text("instId"))

    def _asked(self, call: ApiCall) -> dict[str, Swap]:
        """Those that the call names or else all, by the listing's name. Only swaps are listed."""
        if call.parameters.get("instType", "SWAP") not in ("SWAP", "ANY"):
            return {}
        if names := call.parameters.get("instId"):
            return {swap.listing.name: swap for swap in map(self._named, names.split(","))}
        return self._swaps


def order_refusal(code: int, message: str) -> Refusal:
    refusal = Refusal(code, message)
    refusal.data = {"ordId": "", "clOrdId": "", "tag": ""} if code >= _FIRST_ORDER_CODE else None
    return refusal


def page(
    call: ApiCall, rows: Iterable[tuple[int, T]], shape: Callable[[T], Json], most: int = 100
) -> list[Json]:
    """Of (id, item) rows, newest first. `after` means older than that id, and `before` newer."""
    given = call.parameters
    ids = range(given.integer("before", 0) + 1, given.integer("after", 2**62))
    found = sorted((row for row in rows if row[0] in ids), key=lambda row: -row[0])
    return [shape(item) for _, item in found[: min(given.integer("limit", 100, least=1), most)]]
