"""Bybit's signatures, rate limits and reply envelope."""

import json
import time
from collections import defaultdict
from typing import Any

from tapewise.replay.exchange.faults import Faults
from tapewise.replay.exchange.gateway import ApiCall, Cause, Meter, RestApi, Route
from tapewise.replay.exchange.site import Site
from tapewise.replay.exchange.wire import BadParameter, Json, Parameters, Refusal

_BAN_S = 600


class BybitRestApi(RestApi):
    country_block = 403, "{\n    error:This service is configured to block access from your country\n}"

    def __init__(self, site: Site, faults: Faults) -> None:
        super().__init__(site, faults)
        self._calls, self._banned_until = Meter(600, 5), 0.0
        self._queries: defaultdict[str, Meter] = defaultdict(lambda: Meter(50, 1))

    def parse(self, call: ApiCall) -> Parameters:
        if call.request.method == "GET":
            return Parameters(call.request.query)
        try:
            fields = json.loads(call.body).items()
        except (ValueError, AttributeError, RecursionError):
            raise BadParameter("body") from None
        return Parameters({name: str(value) for name, value in fields if value is not None})

    def charge(self, route: Route, call: ApiCall) -> None:
        """Orders and cancels also meet the limits of the simulated venue's profile."""
        if not self._calls.admits(1):
            self._banned_until = time.time() + _BAN_S
        if time.time() < self._banned_until:
            raise Refusal(403, "access too frequent", 403)
        if route.access == "signed" and route.kind == "query":
            meter = self._queries[route.path]
            is_admitted = meter.admits(1)
            call.headers["X-Bapi-Limit"] = str(meter.limit)
            call.headers["X-Bapi-Limit-Status"] = str(max(meter.limit - meter.used, 0))
            if not is_admitted:
                raise self.refusal("throttle", "1")

    def authenticate(self, route: Route, call: ApiCall) -> None:
        request = call.request
        key, sent, window, signature = (
            request.headers.get(f"X-BAPI-{name}", "")
            for name in ("API-KEY", "TIMESTAMP", "RECV-WINDOW", "SIGN")
        )
        if not self.site.knows_key(key):
            raise Refusal(10003, "API key is invalid.")
        times = Parameters(timestamp=sent, recv_window=window)
        if not self.site.is_in_window(times.integer("timestamp"), times.integer("recv_window", 5_000)):
            raise Refusal(10002, "invalid request, please check your server timestamp or recv_window param")
        signed = sent + key + window + (request.raw_path.partition("?")[2] if request.method == "GET" else "")
        if not self.site.signed(signed.encode(errors="replace") + call.body, signature):
            raise Refusal(10004, "error sign!")

    def envelope(self, outcome: Any) -> tuple[int, Any]:
        """Most errors come with status 200."""
        status, code, message = 200, 0, "OK"
        if isinstance(outcome, Refusal):
            status, code, message, outcome = outcome.status or 200, outcome.code, outcome.message, {}
        if status == 403:
            return status, message
        time_ms = self.site.server_ms()
        return status, {
            "retCode": code,
            "retMsg": message,
            "result": outcome,
            "retExtInfo": {},
            "time": time_ms,
        }

    def refusal(self, cause: Cause, detail: str) -> Refusal:
        match cause:
            case "parameter" | "symbol":
                return Refusal(10001, f"params error: {detail or cause} invalid")
            case "overload":
                return Refusal(10016, "Internal server error.", 503)
            case "throttle":
                reset_ms = self.site.server_ms() + 1_000 * int(detail)
                headers = {"Retry-After": detail, "X-Bapi-Limit-Reset-Timestamp": str(reset_ms)}
                return Refusal(10006, "Too many visits!", headers=headers)
            case "scripted":
                return Refusal(int(detail or 110044), "The order is refused.")
            case "read_only":
                return Refusal(10005, "Permission denied, please check your API key permissions.")
            case "delisted":
                return Refusal(110074, "This contract is not live.")
            case "too_large":
                return Refusal(10001, "The number of contracts exceeds maximum limit allowed: too large")


def linear(call: ApiCall) -> None:
    call.parameters.choice("category", ["linear"])


def listed(rows: list[Any], cursor: str = "") -> Json:
    return {"category": "linear", "list": rows, "nextPageCursor": cursor}
