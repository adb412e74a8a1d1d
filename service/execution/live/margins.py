"""Leverage and margin mode: read, set where the config states them, and read back."""

from collections.abc import Iterator, Mapping, Sequence

import structlog

from tapewise.service.adapters.base.gateway import Gateway, MarginSetting
from tapewise.service.adapters.base.rest import KeyRefused, Refused
from tapewise.service.config import Margin
from tapewise.service.system.tasks import for_each
from tapewise.venue.messages import Reason
from tapewise.venue.profile import VenueProfile

_PASSING = Reason.RATE_LIMIT, Reason.OUTAGE
_NAMED = 3
_log = structlog.get_logger()


async def settle_margins(
    gateway: Gateway, markets: Sequence[str], wanted: Margin
) -> tuple[dict[str, MarginSetting], str | None]:
    """What the markets now have and, if that is not what is wanted, why not and the remedy."""
    found, refusal = await gateway.margin_settings(markets), ""
    try:
        if _unmet(markets, found, Margin(margin_mode=wanted.margin_mode)):
            await _set_mode(gateway, markets, found, wanted.margin_mode == "isolated")
            found = await gateway.margin_settings(markets)  # each mode may have a leverage of its own
        if (leverage := wanted.leverage) and (others := _unmet(markets, found, Margin(leverage=leverage))):
            await for_each(lambda market: gateway.set_leverage(market, leverage), others)
            _log.info("the leverage is set", leverage=leverage, symbols=others)
            found = await gateway.margin_settings(markets)
    except Refused as error:
        if isinstance(error, KeyRefused) or error.reason in _PASSING:
            raise
        refusal = f" ({error})"
    if not (unmet := _unmet(markets, found, wanted)):
        return found, None
    stated = " and ".join(f"exchange.{key} = {value}" for key, value in wanted.stated().items())
    has = f"has {in_words(found[unmet[0]])}" if unmet[0] in found else "shows no such setting"
    return found, (
        f"{stated} could not be set{refusal}, and {unmet[0]} {has}. Set it on the exchange's site, which may "
        "need positions and orders closed first, or change the config"
    )


def differences(found: Mapping[str, MarginSetting], profile: VenueProfile, is_trained: bool) -> Iterator[str]:
    assumed = MarginSetting(profile.leverage, profile.margin_mode == "isolated")
    whose = "the bundle was trained with" if is_trained else "the simulated venue assumes"
    for setting in dict.fromkeys(own for own in found.values() if own != assumed):
        names = [name for name, own in found.items() if own == setting]
        listed = ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)
        yield (
            f"the account has {in_words(setting)} for {listed}, but {whose} {in_words(assumed)}. To trade as "
            f'simulated, set exchange.leverage = {assumed.leverage:g} and exchange.margin_mode = "'
            f'{profile.margin_mode}"'
        )


def in_words(setting: MarginSetting) -> str:
    return f"{setting.leverage:g}x on {'isolated' if setting.is_isolated else 'cross'} margin"


def _unmet(markets: Sequence[str], found: Mapping[str, MarginSetting], wanted: Margin) -> list[str]:
    def is_met(own: MarginSetting | None) -> bool:
        mode = own and ("isolated" if own.is_isolated else "cross")
        return wanted.leverage in (None, own and own.leverage) and wanted.margin_mode in (None, mode)

    return [market for market in markets if not is_met(found.get(market))]


async def _set_mode(
    gateway: Gateway, markets: Sequence[str], found: Mapping[str, MarginSetting], is_isolated: bool
) -> None:
    others = [name for name in markets if name not in found or found[name].is_isolated != is_isolated]
    if gateway.capabilities.margin_mode_is_account_wide:
        if elsewhere := sorted(await gateway.busy_markets() - set(markets)):
            raise Refused(f"it is one setting for the whole account, which also trades {elsewhere[0]}")
        others = others[:1]
    await for_each(lambda market: gateway.set_margin_mode(market, is_isolated), others)
    scope = "the whole account" if gateway.capabilities.margin_mode_is_account_wide else ", ".join(others)
    _log.warning(f"the margin mode of {scope} is set", isolated=is_isolated)
