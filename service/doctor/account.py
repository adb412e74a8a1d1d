"""Checks of the key and its account. They only read."""

from tapewise.service.adapters.base.gateway import MarginSetting
from tapewise.service.adapters.base.rest import VenueError
from tapewise.service.doctor.findings import (
    CheckStatus,
    Findings,
    failed,
    from_message,
    ok,
    some_of,
    warning,
)
from tapewise.service.doctor.subject import Subject
from tapewise.service.execution.live.margins import differences, in_words
from tapewise.service.execution.live.opening import currency_of
from tapewise.service.persistence.journal import FILE_NAME

_FEW_DAYS = 14
_LOOK_YOURSELF = "See on the exchange's site that it may trade, and may not withdraw"


async def check_key(run: Subject) -> Findings:
    if run.no_keys:
        detail, _, remedy = run.no_keys.partition(": set ")
        yield failed(detail, f"Set {remedy}" if remedy else "See docs/config.md on secrets")
        return
    await run.gateway.balances()
    yield ok("the exchange accepts the key and its signature")


async def check_key_rights(run: Subject) -> Findings:
    try:
        rights = await run.gateway.key_rights()
    except VenueError as error:  # a venue may keep them on a host that a run never needs
        yield warning(f"cannot read the key's rights: {error}", _LOOK_YOURSELF)
        return
    if rights is None:
        yield warning("this exchange does not tell the key's rights", _LOOK_YOURSELF)
        return
    if not rights.can_trade:
        yield failed(
            f"the key may not trade {_markets_in_words(run)}", "Give it that right on the exchange's site"
        )
    if rights.can_withdraw:
        yield warning("the key may withdraw", "Take that right away, since tapewise never needs it")
    if not rights.is_bound_to_addresses:
        yield warning("the key works from any address", "Bind it to this machine's")
    if rights.days_left and rights.days_left <= _FEW_DAYS:
        yield warning(f"the key has {rights.days_left} days left", "Renew it before the run")
    yield ok("it may trade, may not withdraw, and is bound to addresses")


async def check_account(run: Subject) -> Findings:
    gateway, names, currency = run.gateway, run.market_names, currency_of(run.markets)
    modes, balances = await gateway.account_modes(names), await gateway.balances()
    wallet = balances.get(currency, 0.0)
    if modes.is_hedged:
        yield failed("the account is in hedge mode", "Switch it to one-way mode")
    if unsupported := gateway.unsupported_account(modes, balances, currency):
        yield from_message(CheckStatus.FAILED, unsupported, "")
    elif wallet <= 0:
        yield failed(f"the {_markets_in_words(run)} wallet holds no {currency}", "Pay some in")
    else:
        run.wallet = wallet
    if not (run.config.state and (run.config.state.expanduser() / FILE_NAME).exists()):
        held = [name for name, each in (await gateway.positions(names, currency)).items() if each.qty]
        if held and gateway.capabilities.is_spot:
            yield ok(f"{wallet:,.2f} {currency} to trade with. The coins of {some_of(held)} are left alone")
        elif held:
            remedy = "Close it first. Else the run starts halted, and takes it over once you accept that"
            yield warning(f"there is a position in {some_of(held)}, and no journal knows it", remedy)
        if busy := sorted({o.market for o in await gateway.open_orders(names, currency)} & set(names)):
            remedy = "Cancel them. A fill of one halts the run"
            yield warning(f"there are open orders in {some_of(busy)}, and no journal knows them", remedy)
    yield ok(
        "one-way mode, with " * (not gateway.capabilities.is_spot) + f"{wallet:,.2f} {currency} in the wallet"
    )


async def check_leverage(run: Subject) -> Findings:
    """It changes nothing: a run sets what the config states."""
    if run.gateway.capabilities.is_spot:
        yield ok("a spot account has none")
        return
    found, wanted = await run.gateway.margin_settings(run.market_names), run.setup.exchange
    mode = wanted.margin_mode
    run.margins = {
        name: MarginSetting(wanted.leverage or own.leverage, mode == "isolated" if mode else own.is_isolated)
        for name, own in found.items()
    }
    bundle = run.setup.bundle
    profile = (bundle.stack() if bundle else run.setup.new_stack()).profile
    if unknown := [name for name in run.market_names if name not in found]:
        kind = failed if wanted.stated() else warning
        yield kind(f"the exchange tells no leverage for {some_of(unknown)}", "Look on its site")
    for text in differences(run.margins, profile, is_trained=bool(bundle)):
        yield from_message(CheckStatus.WARNING, text, "")
    to_set = [name for name, own in run.margins.items() if own != found[name]]
    whose = "the bundle was trained" if bundle else "the simulated venue assumes"
    assumed = in_words(MarginSetting(profile.leverage, profile.margin_mode == "isolated"))
    yield ok(f"{assumed}, as {whose}" + f". A run will set that for {some_of(to_set)}" * bool(to_set))


def _markets_in_words(run: Subject) -> str:
    return "spot" if run.gateway.capabilities.is_spot else "futures"
