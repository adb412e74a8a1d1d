"""Small records and compiled functions for testing the compiler. Numba needs an importable module."""

from typing import NamedTuple

from tapewise.venue.compiler import Float64s, Record, Table, assign, clear, compiled, kernel, move_rows
from tapewise.venue.engine.book import Ladder, set_level
from tapewise.venue.messages import Tif


class Quote(NamedTuple):
    price: float
    size: int
    is_firm: bool


class Stamped(NamedTuple):
    ts_ns: int
    quote: Quote


class Cell(Record):
    count: int
    weight: float
    is_set: bool
    tif: Tif


class Shelf(Record):
    label: int
    numbers: Table[float]


class Store(Record):
    head: Cell
    cells: Table[Cell]
    shelves: Table[Shelf]
    quotes: Table[Stamped]


@kernel
def scribble(store: Store, seed: int) -> float:
    """Write every kind of field, by every means."""
    store.head.count, store.head.weight, store.head.is_set, store.head.tif = -seed, seed, True, Tif.IOC
    for index in range(len(store.cells)):
        assign(store.cells[index], store.head)
        store.cells[index].count += index
    move_rows(store.cells, 0, 1, 2)
    clear(store.cells[0])
    for index in range(len(store.shelves)):
        store.shelves[index].numbers[1] = index + 0.5
    store.quotes[1] = Stamped(2**62, Quote(1.25, seed, store.head.is_set))
    return store.quotes[1].quote.price + store.cells[2].weight


@compiled
def scribble_compiled(store: Store, seed: int) -> float:
    return scribble(store, seed)


@compiled
def scribble_each(stores: Table[Store], results: Float64s) -> None:
    for index in range(len(stores)):
        results[index] = scribble(stores[index], index)


@compiled
def swap_quote(store: Store, index: int, new: Stamped) -> Stamped:
    old = store.quotes[index]
    store.quotes[index] = new
    return old


@compiled
def set_level_compiled(ladder: Ladder, rank: int, size: int) -> None:
    set_level(ladder, rank, size)
