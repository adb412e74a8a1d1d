"""Binance's signatures, request weights and error replies."""

import math
import re
import time
from typing import Any
from urllib.parse import parse_qsl

from tapewise.replay.exchange.faults import Faults
from tapewise.replay.exchange.gateway import ApiCall, Cause, Meter, RestApi, Route
from tapewise.replay.exchange.site import Site
from tapewise.replay.exchange.wire import Parameters, Refusal

_CALLS_BEFORE_BAN, _BAN_S = 50, 120
_SIGNATURE = re.compile(rb"&?signature=[^&]*")


class BinanceRestApi(RestApi):
    country_block = 451, '{"code":0,"msg":"Service unavailable from a restricted location."}'
    weight_per_minute = 2_400

    def __init__(self, site: Site, faults: Faults) -> None:
        super().__init__(site, faults)
        self._weight = Meter(self.weight_per_minute, 60)
        self._calls_over_limit, self._banned_until = 0, 0.0

    def parse(self, call: ApiCall) -> Parameters:
        """The query wins over the body."""
        texts = (call.body.decode(errors="replace"), call.request.rel_url.raw_query_string)
        return Parameters(pair for text in texts for pair in parse_qsl(text))

    def charge(self, route: Route, call: ApiCall) -> None:
        weight = route.weight if isinstance(route.weight, int) else route.weight(call.parameters)
        is_admitted, now = self._weight.admits(weight), time.time()
        call.headers["X-MBX-USED-WEIGHT-1M"] = str(self._weight.used)
        self._calls_over_limit = 0 if is_admitted else self._calls_over_limit + 1
        if self._calls_over_limit == _CALLS_BEFORE_BAN:
            self._banned_until = now + _BAN_S
        if now < self._banned_until:
            message = f"Way too many requests; IP banned until {int(self._banned_until * 1_000)}."
            raise Refusal(-1003, message, 418, {"Retry-After": str(math.ceil(self._banned_until - now))})
        if not is_admitted:
            raise self.refusal("throttle", str(math.ceil(self._weight.resets_at - now)))

    def authenticate(self, route: Route, call: ApiCall) -> None:
        key, parameters = call.request.headers.get("X-MBX-APIKEY", ""), call.parameters
        if not key:
            raise Refusal(-2014, "API-key format invalid.", 401)
        if not self.site.knows_key(key):
            raise Refusal(-2015, "Invalid API-key, IP, or permissions for action.", 401)
        if route.access == "key":
            return
        query = call.request.raw_path.partition("?")[2].encode(errors="replace")
        if not self.site.signed(
            _SIGNATURE.sub(b"", query) + _SIGNATURE.sub(b"", call.body), parameters.text("signature")
        ):
            raise Refusal(-1022, "Signature for this request is not valid.")
        window_ms = parameters.integer("recvWindow", 5_000, most=60_000)
        if not self.site.is_in_window(parameters.integer("timestamp"), window_ms):
            raise Refusal(-1021, "Timestamp for this request is outside of the recvWindow.")

    def envelope(self, outcome: Any) -> tuple[int, Any]:
        if isinstance(outcome, Refusal):
            data = {"data": outcome.data} if outcome.data else {}
            return outcome.status or 400, {"code": outcome.code, "msg": outcome.message, **data}
        return 200, outcome

    def refusal(self, cause: Cause, detail: str) -> Refusal:
        match cause:
            case "parameter":
                message = f"Mandatory parameter '{detail}' was not sent, was empty/null, or malformed."
                return Refusal(-1102, message)
            case "symbol":
                return Refusal(-1121, "Invalid symbol.")
            case "overload":
                return Refusal(-1000, "Unknown error, please check your request or try again later.", 503)
            case "throttle":
                return Refusal(-1003, "Too many requests.", 429, {"Retry-After": detail})
            case "scripted":
                return Refusal(int(detail or -4411), "The order is refused.")
            case "read_only":
                return Refusal(-2015, "Invalid API-key, IP, or permissions for action.", 401)
            case "delisted":
                return Refusal(-4141, "Symbol is closed.")
            case "too_large":
                return Refusal(-4005, "Quantity greater than max quantity.")
