"""A log of decisions as frames: the same for an evaluation and for a daemon."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from tapewise.replay.frames import TIME, names_of
from tapewise.service.monitoring.decisions import ORDER_ROW, DecisionPage, Pages
from tapewise.strategies.tasks.kinds import TASKS
from tapewise.venue.files import writing_whole
from tapewise.venue.messages import REASON_NAMES, SIDE_NAMES, TIF_NAMES, Status
from tapewise.venue.simulator import REPORT_ROW
from tapewise.venue.units import SCALE

_ACTIONS = {name: [axis.column for axis in task.axes] for name, task in TASKS.items()}
_ANY_ACTION = list(dict.fromkeys(column for columns in _ACTIONS.values() for column in columns))
_ENDINGS = {Status[name.upper()].value: name for name in ("canceled", "expired", "rejected")}
_SIGN = pl.when(side="buy").then(1).otherwise(-1)
_OF_ORDERS = {
    "orders": pl.len().cast(pl.Int64),
    "order_id": pl.col("order_id").first(),
    "ordered": (_SIGN * pl.col("quantity")).sum(),
    "order_price": pl.col("price").first(),
    "filled": (_SIGN * pl.col("filled")).sum(),
    "fill_price": ((pl.col("fill_price") * pl.col("filled")).sum() / pl.col("filled").sum()).fill_nan(None),
    "fee": pl.col("fee").sum(),
    "outcome": pl.col("outcome").unique(maintain_order=True).str.join(", "),
}
_TAKEN = {"time", "symbol", *_ANY_ACTION, *_OF_ORDERS}
_NUMBER, _IS_POLICYS = "\0number", "\0is_policys"


def orders_frame(pages: Pages) -> pl.DataFrame:
    return _orders(pages).drop(_NUMBER, _IS_POLICYS)


def decisions_frame(pages: Pages) -> pl.DataFrame:
    """A row for each decision and symbol. Orders of no policy's decision make rows of their own."""
    frame = pl.concat(_decision_parts(pages), how="diagonal")
    last = [*(column for column in _ANY_ACTION if column in frame.columns), *_OF_ORDERS]
    return frame.select(pl.exclude(last), *last)


def write_decisions(pages: Pages, path: Path) -> None:
    """As Parquet, a page at a time. The pages must be of one policy."""
    with tempfile.TemporaryDirectory(prefix="tapewise-") as folder:
        parts, widest = [], None
        for number, part in enumerate(_decision_parts(pages)):
            part.write_parquet(file := Path(folder, f"{number}.parquet"))
            parts.append(file)
            widest = max(widest or part.schema, part.schema, key=len)
        with writing_whole(path) as out:
            pl.scan_parquet(parts, schema=widest, missing_columns="insert", glob=False).sink_parquet(out)


def merged(pages: Iterable[DecisionPage]) -> Iterator[DecisionPage]:
    """A live daemon writes a page for a decision or two, and a frame for each would be slow."""
    group: list[DecisionPage] = []
    model: DecisionPage | None = None  # the group's first with a decision
    for page in pages:
        if model and len(page.ts_ns) and _layout_of(page) != _layout_of(model):
            yield _joined(group)
            group, model = [], None
        group.append(page)
        model = model or (page if len(page.ts_ns) else None)
    if group:
        yield _joined(group)


def _layout_of(page: DecisionPage) -> object:
    return page.names, page.features, page.task


def _joined(pages: list[DecisionPage]) -> DecisionPage:
    decided = [page for page in pages if len(page.ts_ns)] or pages[:1]
    orders, earlier = (
        np.concatenate([page.orders for page in pages]),
        np.cumsum([0, *(len(p.ts_ns) for p in pages)]),
    )
    orders["decisions_before"] += np.repeat(earlier[:-1], [len(page.orders) for page in pages])
    return DecisionPage(
        decided[0].names,
        decided[0].features,
        np.concatenate([page.ts_ns for page in decided]),
        np.concatenate([page.observations for page in decided]),
        np.concatenate([page.actions for page in decided]),
        orders,
        np.concatenate([page.reports for page in pages]),
        decided[0].task,
    )


def _orders(pages: Pages) -> pl.DataFrame:
    sent, reports, times = [np.empty(0, ORDER_ROW)], [np.empty(0, REPORT_ROW)], [np.empty(0, np.int64)]
    names, earlier = dict[int, str](), 0
    for page in pages():
        sent.append(page.orders.copy())
        sent[-1]["decisions_before"] += earlier
        reports.append(page.reports)
        times.append(page.ts_ns)
        names, earlier = names | page.names, earlier + len(page.ts_ns)
    rows, decided_ns = np.concatenate(sent), np.concatenate([*times, [-1]])
    orders = pl.DataFrame(
        {
            "time": pl.Series(rows["ts_ns"]).replace(0, None).cast(TIME),  # 0 is before any event
            "order_id": rows["order_id"],
            "symbol": names_of(rows["symbol_id"], names),
            "side": names_of(rows["side"], SIDE_NAMES),
            "price": pl.Series(rows["price"] / SCALE).replace(0, None),
            "quantity": rows["qty"] / SCALE,
            "tif": names_of(rows["tif"], dict(enumerate(TIF_NAMES))),
            _NUMBER: rows["decisions_before"],
            _IS_POLICYS: decided_ns[rows["decisions_before"]] == rows["ts_ns"],
        }
    )
    outcomes = _outcomes(pl.DataFrame(np.concatenate(reports)))
    return orders.join(outcomes, "order_id", "left", maintain_order="left").with_columns(
        pl.col("filled", "fee").fill_null(0.0), pl.col("outcome").fill_null("open")
    )


def _outcomes(reports: pl.DataFrame) -> pl.DataFrame:
    is_fill, qty = pl.col("status") == Status.FILL.value, pl.col("qty") / SCALE
    ending = pl.col("status").replace_strict(_ENDINGS, default=None, return_dtype=pl.String)
    reason = pl.col("reason").replace_strict(dict(enumerate(REASON_NAMES)), return_dtype=pl.String)
    outcome = (
        pl.when(is_fill & (pl.col("leaves") == 0))
        .then(pl.lit("filled"))
        .when(ending.is_not_null())
        .then(pl.concat_str(ending, reason, separator=": ", ignore_nulls=True))
    )
    return (
        reports.with_columns(outcome=outcome, value=pl.col("price") / SCALE * qty)
        .group_by("order_id")
        .agg(
            filled=pl.col("qty").sum() / SCALE,
            fill_price=(pl.col("value").sum() / qty.sum()).round(8).fill_nan(None),
            fee=pl.col("paid").sum(),
            outcome=pl.col("outcome").drop_nulls().last(),
        )
    )


def _decision_parts(pages: Pages) -> Iterator[pl.DataFrame]:
    keys = _NUMBER, _IS_POLICYS, "time", "symbol"
    sums = _orders(pages).group_by(keys, maintain_order=True).agg(**_OF_ORDERS)
    sums = sums.with_columns(pl.col("ordered", "filled", "fill_price").round(8).replace(-0.0, 0.0))
    numbers, earlier, task = sums[_NUMBER].to_numpy(), 0, DecisionPage.task
    for page in (page for page in pages() if len(page.ts_ns)):
        first, stop = np.searchsorted(numbers, [earlier, earlier + len(page.ts_ns)]).tolist()
        decided, earlier, task = _decided(page, earlier), earlier + len(page.ts_ns), page.task
        joined = decided.join(sums[first:stop], keys, "full", coalesce=True, maintain_order="left_right")
        yield _finished(joined.sort(_NUMBER, _IS_POLICYS, maintain_order=True))
    rest = sums[int(np.searchsorted(numbers, earlier)) :]
    blank = (pl.lit(None, pl.Float64).alias(name) for name in _ACTIONS[task])
    yield _finished(rest.select(*keys, *blank, *_OF_ORDERS))


def _decided(page: DecisionPage, earlier: int) -> pl.DataFrame:
    count, symbol_ids = len(page.ts_ns), list(page.names)
    places: dict[str, dict[int | None, int]] = {}
    for place, (symbol_id, name, _) in enumerate(page.features):
        places.setdefault(f"feature_{name}" if name in _TAKEN else name, {})[symbol_id] = place
    padded = np.column_stack([page.observations, np.full(count, np.nan, np.float32)])
    axes = np.full((count * len(symbol_ids), len(_ACTIONS[page.task])), np.nan)
    axes[:, : page.actions.shape[2]] = page.actions.reshape(len(axes), -1)
    columns = {
        _NUMBER: np.repeat(np.arange(count) + earlier, len(symbol_ids)),
        _IS_POLICYS: np.ones(len(axes), np.bool_),
        "time": pl.Series(np.repeat(page.ts_ns, len(symbol_ids))).cast(TIME),
        "symbol": names_of(np.tile(symbol_ids, count), page.names),
        **{
            n: padded[:, [own.get(i, own.get(None, -1)) for i in symbol_ids]].ravel()
            for n, own in places.items()
        },
        **dict(zip(_ACTIONS[page.task], axes.T, strict=True)),
    }
    return pl.DataFrame(columns, nan_to_null=True)


def _finished(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.drop(_NUMBER, _IS_POLICYS).with_columns(
        pl.col("orders", "ordered", "filled", "fee").fill_null(0)
    )
