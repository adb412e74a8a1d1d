"""What Binance answers whichever of its markets is served: the key's rights, and ccxt's first questions."""

from tapewise.replay.exchange.gateway import ApiCall, Endpoints, Route
from tapewise.replay.exchange.wire import Json


class Wallet(Endpoints):
    def routes(self) -> list[Route]:
        others = "/dapi/v1", "/fapi/v1" if self._core.is_spot else "/api/v3"
        return [
            Route("GET", "/sapi/v1/account/apiRestrictions", self._key_rights, "signed", weight=0),
            Route("GET", "/sapi/v1/capital/config/getall", lambda call: [], "signed", weight=0),
            Route("GET", "/sapi/v1/margin/{pairs:(isolated/)?allPairs}", lambda call: [], "key", weight=0),
            *(Route("GET", f"{api}/exchangeInfo", lambda call: {"symbols": []}, weight=0) for api in others),
        ]

    def _key_rights(self, call: ApiCall) -> Json:
        rights = {
            "enableSpotAndMarginTrading" if self._core.is_spot else "enableFutures": self._site.key_can_trade,
            "enableWithdrawals": self._site.key_can_withdraw,
        }
        return {"ipRestrict": True, "enableReading": True} | rights
