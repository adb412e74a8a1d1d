"""From the graph to the tables of two programs: the market's, and the trader's own."""

import hashlib
import math
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from tapewise.replay.candles.prints import column_key
from tapewise.strategies.engine.formulas import Own
from tapewise.strategies.engine.program import ALWAYS, Column, Crossing, Op, Program, Section, Step
from tapewise.strategies.engine.streams import Input
from tapewise.strategies.engine.windows import Entry, Summary
from tapewise.strategies.formulas.graph import TRADED, Depth, Feed, Node, Reading, Stream, all_under
from tapewise.strategies.formulas.warm_up import span_due_ns, values_due
from tapewise.venue.compiler.records import WORD_BYTES, words_of
from tapewise.venue.engine.book import BOOK_DEPTH, ladder_rows
from tapewise.venue.engine.state import Settlement
from tapewise.venue.units import DAY_NS, MINUTE_NS, MS_NS, NEVER_NS

NO_SYMBOL = -1
MAX_SETTLEMENTS = 16_384
_FEWEST_EXACT_ROWS, _MOST_EXACT_ROWS, _OWN_EXACT_ROWS = 4_096, 32_768, 128
_SPARE_ROWS = 8
_BAR_VALUES = 5
# In the order of `Occasion`.
_PROMPTED = (
    {Feed.TRADES},
    {Feed.TRADES, Feed.QUOTES},
    {Feed.QUOTES, Feed.BOOK},
    {Feed.MARKS},
    {Feed.FUNDING},
    {Feed.COLUMNS},
)


class _Layout:
    """It allocates nothing large until `new_program`."""

    def __init__(self, nodes: Sequence[Node], places: dict[Node, int], first_free: int) -> None:
        """`places` are those of the values that come from outside."""
        others = [node for node in nodes if node not in places and node.op != Op.PUSH]
        self.nodes, self._given = nodes, set(places)
        self.places = places | {node: place for place, node in enumerate(others, first_free)}
        self.counted: dict[Node | Stream, int] = {}  # windows and bars
        self.sections: list[list[Step]] = []
        self._value_count = first_free + len(others)

    @property
    def window_bytes(self) -> int:
        return sum(map(_rows_of, self.counted)) * words_of(Entry) * WORD_BYTES

    def _count(self, counted: Iterable[Node | Stream]) -> None:
        for each in counted:
            self.counted.setdefault(each, len(self.counted))

    def _steps(
        self, wanted: Iterable[Node], pushed: Iterable[Node], is_known: Callable[[Node], bool]
    ) -> list[Step]:
        """Those that push into the windows, and bring the wanted values up to date."""
        found, waiting = set(pushed), [*wanted, *(part for window in pushed for part in window.parts)]
        while waiting:
            node = waiting.pop()
            if not (
                node in found or node in self._given or node.op in (Op.CONSTANT, Op.PUSH) or is_known(node)
            ):
                found.add(node)
                waiting += node.parts
        runs = (list(run) for _, run in groupby(sorted(found, key=_place_in_line), _kind))
        return [
            self._step(node)._replace(alike=len(run) - place)
            for run in runs
            for place, node in enumerate(run)
        ]

    def _step(self, node: Node) -> Step:
        a, b, c = [self.counted[p] if p.op == Op.PUSH else self.places[p] for p in node.parts] + [0] * (
            3 - len(node.parts)
        )
        return (
            Step(node.op, self.counted[node], a, b, ALWAYS)
            if node.op == Op.PUSH
            else Step(node.op, self.places[node], a, b, c)
        )

    def _allocate(self, outputs: Sequence[Node], **sizes: int) -> Program:
        steps = [step for section in self.sections for step in section]
        program = Program.allocate(
            values=self._value_count,
            sections=len(self.sections),
            steps=len(steps),
            windows=len(self.counted),
            outputs=len(outputs),
            entries=sum(map(_rows_of, self.counted)),
            **sizes,
        )
        nodes = [(n.index, n.op, [part.index for part in n.parts], n.detail) for n in self.nodes]
        described = repr((nodes, [node.index for node in outputs], steps, len(program.memory)))
        program.digest = int.from_bytes(hashlib.sha256(described.encode()).digest()[:7])
        program.values.raw_rows().view("f8")[:] = math.nan
        for node, place in self.places.items():
            if isinstance(node.detail, float):
                program.values[place] = node.detail
        for row, node in enumerate(outputs):
            program.outputs[row] = self.places[node]
        for row, step in enumerate(steps):
            program.steps[row] = step
        stop = 0
        for row, section in enumerate(self.sections):
            stop += len(section)
            program.sections[row] = Section(stop - len(section), stop) if section else Section(0, 0)
        end = 0
        for each, window in zip(self.counted, program.windows, strict=True):
            if isinstance(each, Node):
                window.summary, (window.length, window.span_ns), window.rate = each.window
                window.start, window.end, window.latest = end, end + _rows_of(each), math.nan
                window.exact_rows, end = _exact_rows(each), window.end
                window.bucket_ns = -(-window.span_ns // window.exact_rows)
        return program


class MarketLayout(_Layout):
    def __init__(self, outputs: Sequence[Node], awaited: int) -> None:
        """The first so many `outputs` must be warm before a decision."""
        nodes, self.outputs, self._awaited = all_under(*outputs), outputs, awaited
        self.streams = streams = {stream for node in nodes for stream in node.streams}
        self.symbols = sorted({TRADED, *(stream.symbol for stream in streams)})
        self.bars = sorted((s for s in streams if s.feed == Feed.BARS), key=lambda s: (s.symbol, s.span_ns))
        read = {node: node.detail for node in nodes if isinstance(node.detail, Reading)}
        self.columns = [reading for reading in read.values() if reading.stream.feed == Feed.COLUMNS]
        places = {node: self._place_of(reading) for node, reading in read.items()}
        super().__init__(nodes, places, self._bar_place(len(self.bars)) + len(self.columns))
        self._count(counted_under(*outputs[:awaited]))
        self._awaited_warmths = len(self.counted)
        self._count(counted_under(*outputs))

        windows = [node for node in nodes if node.op == Op.PUSH]
        self.sections += [self._steps(outputs, (), _is_of_bars), self._bar_steps(windows)]
        for symbol in self.symbols:
            for feeds in _PROMPTED:
                prompted = {Stream(feed, symbol) for feed in feeds}
                pushed = [window for window in windows if window.streams & prompted]
                if Feed.COLUMNS in feeds:  # a bar ends with the same candle, and one new value is enough
                    pushed = [w for w in pushed if not any(s.feed == Feed.BARS for s in w.streams)]
                self.sections.append(self._steps((), pushed, _is_of_bars))

    def new_program(self, symbol_id: int, funding_interval_ns: int, funding_rate: float) -> Program:
        """The watched symbols have no id yet."""
        feeds = {stream.feed for stream in self.streams}
        parts = [[self.counted[part] for part in _nearest_counted(each)] for each in self.counted]
        crossings = [Crossing(n.op, at) for at, n in enumerate(self.outputs) if n.op in (Op.RANK, Op.DEMEAN)]
        program = self._allocate(
            self.outputs,
            columns=len(self.columns),
            crossings=len(crossings),
            warmths=len(self.counted),
            parts=sum(map(len, parts)),
            bars=len(self.bars),
            sources=len(self.symbols),
            settlements=1 + MAX_SETTLEMENTS * (Feed.FUNDING in feeds),
            levels=ladder_rows(BOOK_DEPTH if feeds & {Feed.QUOTES, Feed.BOOK} else 0),
        )
        program.awaited_warmths, program.awaited_outputs = self._awaited_warmths, self._awaited
        program.funding_interval_ns, program.candle_ns = funding_interval_ns, MINUTE_NS
        for row, crossing in enumerate(crossings):
            program.crossings[row] = crossing
        for row, reading in enumerate(self.columns):
            owner = self.symbols.index(reading.stream.symbol)
            program.columns[row] = Column(owner, column_key(str(reading.place)), self._place_of(reading))
        program.parts.raw_rows()[:, 0], end = [part for own in parts for part in own], 0
        for each, warmth, own in zip(self.counted, program.warmths, parts, strict=True):
            warmth.values_due, warmth.span_ns, warmth.warm_at_ns = (
                values_due(each),
                span_due_ns(each),
                NEVER_NS,
            )
            warmth.first_part, warmth.last_part, end = end, end + len(own), end + len(own)
        for row, (stream, bar) in enumerate(zip(self.bars, program.bars, strict=True)):
            bar.source, bar.span_ns, bar.ends_ns = self.symbols.index(stream.symbol), stream.span_ns, NEVER_NS
            bar.place, bar.warmth = self._bar_place(row), self.counted[stream]
        for row, (symbol, source) in enumerate(zip(self.symbols, program.sources, strict=True)):
            source.symbol_id, source.place = symbol_id if symbol == TRADED else NO_SYMBOL, row * len(Input)
            source.has_quotes = bool({Stream(Feed.QUOTES, symbol), Stream(Feed.BOOK, symbol)} & self.streams)
            source.has_marks = Stream(Feed.MARKS, symbol) in self.streams
            source.settlements[0] = Settlement(NEVER_NS, 0.0)
            program.values[source.place + Input.FUNDING_RATE] = funding_rate
            program.values[source.place + Input.FUNDING_DAYS] = funding_interval_ns / DAY_NS
        return program

    def _bar_steps(self, windows: Sequence[Node]) -> list[Step]:
        """What only bars move is computed here alone, and is known everywhere else."""
        pushed = [window for window in windows if any(s.feed == Feed.BARS for s in window.streams)]
        bits = {
            self.counted[w]: sum(1 << row for row, bar in enumerate(self.bars) if bar in w.streams)
            for w in pushed
        }
        steps = self._steps(filter(_is_of_bars, self.nodes), pushed, lambda node: False)
        return [step._replace(c=bits[step.out]) if step.op == Op.PUSH else step for step in steps]

    def _step(self, node: Node) -> Step:
        if isinstance(depth := node.detail, Depth):
            return Step(
                Op.DEPTH, self.places[node], self.symbols.index(depth.symbol), depth.side, depth.levels
            )
        return super()._step(node)

    def _place_of(self, reading: Reading) -> int:
        stream, place = reading
        if isinstance(place, str):
            return self._bar_place(len(self.bars)) + self.columns.index(reading)
        if stream.feed == Feed.BARS:
            return self._bar_place(self.bars.index(stream)) + place
        return self.symbols.index(stream.symbol) * len(Input) + place

    def _bar_place(self, row: int) -> int:
        return len(self.symbols) * len(Input) + row * _BAR_VALUES


class OwnLayout(_Layout):
    def __init__(self, features: Sequence[Node], reward: Node | None, nothing: Node) -> None:
        """Its `inputs` are what the market's program must give: first a value for each feature."""
        rewards = [reward] if reward else []
        self.inputs = [nothing if feature.is_own else feature for feature in features]
        self._take_inputs(part for node in all_under(*features) if node.is_own for part in node.parts)
        self.awaited = len(self.inputs)
        self._take_inputs(
            [*rewards, *(part for node in all_under(*rewards) if node.is_own for part in node.parts)]
        )

        self.inputs.append(nothing)  # in its place comes whether the symbol is warm
        own = [node for node in all_under(*features, *rewards) if node.is_own]
        places = {node: place for place, node in enumerate(self.inputs) if node.op != Op.CONSTANT}
        places |= {
            node: len(self.inputs) + int(node.detail.place)
            for node in own
            if isinstance(node.detail, Reading)
        }
        constants = {
            node for node in [*rewards, *(p for node in own for p in node.parts)] if node.op == Op.CONSTANT
        }
        super().__init__(
            sorted({*own, *constants}, key=lambda node: node.index), places, len(self.inputs) + len(Own)
        )
        self._count(node for node in own if node.op == Op.PUSH)
        self._features, self._rewards = len(features), rewards

        def steps(wanted: Iterable[Node], pushed: Iterable[Node]) -> list[Step]:
            return self._steps(wanted, list(pushed), lambda node: False)

        seen = [node for node in all_under(*features) if node in self.counted]
        copies = [Step(Op.COPY, place, self.places[f], 0, 0) for place, f in enumerate(features) if f.is_own]
        # A section with no step is skipped whole, and then the trader's state is not written.
        kept = [Step(Op.COPY, self.places[node], self.places[node], 0, 0) for node in rewards]
        self.sections += [
            steps((feature for feature in features if feature.is_own), ()) + copies,
            steps((), seen),
            steps(rewards, (node for node in own if node in self.counted and node not in seen)) + kept,
        ]

    def new_program(self) -> Program:
        program = self._allocate(self._rewards, warmths=0, parts=0, bars=0, columns=0, crossings=0, sources=0)
        program.is_warm, program.inputs, program.features = True, len(self.inputs), self._features
        return program

    def _take_inputs(self, nodes: Iterable[Node]) -> None:
        known = set(self.inputs)
        self.inputs += [
            n for n in dict.fromkeys(nodes) if not (n.is_own or n.op == Op.CONSTANT or n in known)
        ]


def counted_under(*roots: Node) -> list[Node | Stream]:
    """The windows and bars of the market that these are made from."""
    return [each for node in all_under(*roots) if not node.is_own and (each := _as_counted(node))]


def _as_counted(node: Node) -> Node | Stream | None:
    if isinstance(node.detail, Reading) and node.detail.stream.feed == Feed.BARS:
        return node.detail.stream
    return node if node.op == Op.PUSH else None


def _nearest_counted(each: Node | Stream) -> list[Node | Stream]:
    found: dict[Node, None] = {}
    waiting = list(each.parts) if isinstance(each, Node) else []
    while waiting:
        if (node := waiting.pop()) not in found:
            found[node] = None
            waiting += () if _as_counted(node) else node.parts
    return list(dict.fromkeys(filter(None, map(_as_counted, found))))


def _place_in_line(node: Node) -> tuple[object, ...]:
    """After its parts. Steps that are alike, over windows that are alike, branch alike and so run quicker."""
    window = next((each.window for each in (node, *node.parts) if each.op == Op.PUSH), None)
    return node.depth, node.op, (window.summary, window.extent) if window else (), node.index


def _kind(node: Node) -> tuple[Op, Summary | None]:
    return node.op, node.window.summary if node.op == Op.PUSH else None


def _is_of_bars(node: Node) -> bool:
    return bool(node.streams) and not node.moves_with_time and all(s.feed == Feed.BARS for s in node.streams)


def _exact_rows(window: Node) -> int:
    """A window over a span is exact while it holds values of no more instants than this."""
    span_ns = window.window.extent.span_ns
    if window.is_own:
        return _OWN_EXACT_ROWS
    if all(stream.feed == Feed.BARS for stream in window.streams):
        return min(sum(span_ns // stream.span_ns + 2 for stream in window.streams), _MOST_EXACT_ROWS)
    return min(max(span_ns // MS_NS + 1, _FEWEST_EXACT_ROWS), _MOST_EXACT_ROWS)


def _rows_of(each: Node | Stream) -> int:
    if isinstance(each, Stream) or each.window.summary == Summary.EMA:
        return 0
    return each.window.extent.length or 2 * _exact_rows(each) + _SPARE_ROWS
