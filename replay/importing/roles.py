"""The roles that a column can have, and the names under which files give them."""

import re

from tapewise.replay.tables.numbers import as_text, to_floats
from tapewise.replay.tables.table import Table, column_called, plain_name, quoted
from tapewise.venue.errors import InputError

# Where a table has two names of one role, the earlier one here wins.
_NAMES = {
    "time": "transacttime transactiontime tradetime exchangetsns exchangets exchangetime exchangetimestamp "
    "exchts tsevent timestamp tsns ts time datetime createdtime createtime createdat calctime exectime "
    "executedat eventtime unixtime unixtimestamp unix epoch mts date tradedate fundingtime "
    "fundingratetimestamp settletime t",
    "date": "date tradedate day",
    "recv_time": "localtimestamp recvtsns recvts recvtime receivetime receivedat localts tsrecv",
    "symbol": "symbol instrumentname instrument instid pair ticker market productid contract sym "
    "currencypair tradingpair coin",
    "exchange": "exchange venue",
    "id": "tradeid aggtradeid id tid lastupdateid updateid execid a",
    "price": "price tradeprice execprice px lastprice last p",
    "qty": "qty quantity size amount volume tradesize tradeqty execqty sz vol lastsize shares baseqty q v",
    "base_qty": "baseqty",
    "home_notional": "homenotional",
    "foreign_notional": "foreignnotional",
    "side": "takerside aggressorside aggressor side direction tradeside buysell",
    "buyer_is_maker": "isbuyermaker buyermaker buyerismaker isbuyerthemaker m",
    "taker_is_buyer": "takerisbuyer istakerbuy isbuy isbuyertaker",
    "maker_side": "makerside",
    "print_type": "x ordertype tradetype type",
    "is_snapshot": "issnapshot updatetype",
    "bid": "bidprice bestbidprice bestbid bidpx bid",
    "bid_qty": "bidqty bestbidqty bidsize bestbidsize bidamount bidquantity bidvolume bidsz",
    "ask": "askprice bestaskprice bestask askpx ask",
    "ask_qty": "askqty bestaskqty asksize bestasksize askamount askquantity askvolume asksz",
    "rate": "lastfundingrate realizedrate realfundingrate fundingrate funding rate",
    "mark": "markprice mark",
    "funding_time": "fundingtimestamp nextfundingtime",
}
ROLES = {role: names.split() for role, names in _NAMES.items()}
_SKIPPED = ("", "_", "-", "skip")
_UNIT_SUFFIX = re.compile(r"(utc|gmt|s|ms|us|ns|millis|usdt?|btc|eth)$")


def named_roles(table: Table, given: str) -> dict[str, str]:
    """From --columns: roles in the order of the columns, or ROLE=COLUMN pairs."""
    items = [item.strip() for item in given.split(",")]
    if "=" not in given and len(items) > len(table.columns):
        raise InputError(f"--columns names {len(items)} columns, but {table.name} has {len(table.columns)}")
    pairs = (
        (item.partition("=")[::2] for item in items)
        if "=" in given
        else zip(items, table.columns, strict=False)
    )
    columns: dict[str, str] = {}
    for word, name in pairs:
        if word in _SKIPPED:
            continue
        role = word if word in ROLES else next((r for r, n in ROLES.items() if plain_name(word) in n), None)
        if role is None:
            raise InputError(f"--columns: {quoted(word)} is not one of {', '.join(ROLES)}, or _ to skip one")
        if role in columns:
            raise InputError(f"--columns gives {role} twice")
        columns[role] = column_called(table, name.strip() or word)
    return columns


def roles_by_name(table: Table, named: dict[str, str], given: str | None) -> dict[str, str]:
    """The roles that the header shows, for those that --columns has not settled."""
    if given is not None and "=" not in given:
        return named
    columns = dict(named)
    free = [name for name in table.columns if name not in named.values()]
    if {"side", "buyer_is_maker", "taker_is_buyer", "maker_side"} & set(named):
        free = [name for name in free if plain_name(name) not in ROLES["side"] + ROLES["buyer_is_maker"]]
    for role in ROLES:
        if role not in columns and (found := _best_match(table, role, free)):
            columns[role] = found
    if "qty" in named or columns.get("base_qty") == columns.get("qty"):
        for role in {"base_qty", "home_notional", "foreign_notional"} - set(named):
            columns.pop(role, None)
    if "date" in columns and not ("time" in columns and _holds(table, columns["time"], r"\d\d?:\d\d.*")):
        del columns["date"]  # it is needed only beside a time of day
    if "side" not in columns and _holds(table, columns.get("print_type"), "buy|sell|b|s"):
        columns["side"] = columns.pop("print_type")
    if "qty" in columns and "price" not in columns and plain_name(columns.get("rate", "")) == "rate":
        columns["price"] = columns.pop("rate")
    if "qty" in columns and "price" in columns and "qty" not in named:
        columns["qty"] = _quantity_not_value(table, columns["qty"], columns["price"], free)
    return columns


def _quantity_not_value(table: Table, chosen: str, price: str, free: list[str]) -> str:
    """An "amount" or a "volume" is a quantity to some, and price times quantity to others."""
    rows = table.head.head(100)
    for other in free:
        if other != chosen and _UNIT_SUFFIX.sub("", plain_name(other)) in ROLES["qty"]:
            ratio = to_floats(rows[other]) * to_floats(rows[price]) / to_floats(rows[chosen])
            if ((ratio - 1).abs() < 1e-3).all(ignore_nulls=False):
                return other
    if re.search(r"usd|eur|quote|\$", chosen.lower()):
        raise InputError(
            f"{table.name}: {quoted(chosen)} may be a value in money, not a quantity. If it is, give "
            f"--columns qty={quoted(chosen)} --inverse 1; if it counts coins, leave out --inverse"
        )
    return chosen


def _best_match(table: Table, role: str, free: list[str]) -> str | None:
    plain = {name: plain_name(name) for name in free}
    bare = {name: _UNIT_SUFFIX.sub("", each) for name, each in plain.items()}
    candidates = [(plain, alias) for alias in ROLES[role]] + [(bare, a) for a in ROLES[role] if len(a) > 1]
    for spelled, alias in candidates:
        found = [name for name in free if spelled[name] == alias]
        if len(alias) == 1 and len(found) > 1:  # Binance's own keys differ only in case
            found = [name for name in found if name == ("T" if alias == "t" else alias)]
        if any(not table.head[name].equals(table.head[found[0]], check_names=False) for name in found[1:]):
            raise InputError(
                f"{table.name} has two columns for the {role}, {quoted(found[0])} and {quoted(found[1])}: "
                f"choose one with --columns {role}=NAME"
            )
        if found:
            return found[0]
    return None


def _holds(table: Table, column: str | None, pattern: str) -> bool:
    if column is None:
        return False
    sample = as_text(table.head[column].head(100)).drop_nulls()
    return 2 * sample.str.contains(rf"(?i)^\s*({pattern})\s*$").sum() > len(sample)
