"""From a formula's text to a node of the graph. Python's parser reads it, and nothing in it is evaluated."""

import ast
import difflib
import inspect
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import pairwise
from typing import Any

from tapewise.strategies.engine.program import Op
from tapewise.strategies.formulas.graph import TRADED, Extent, FormulaError, Graph, Node
from tapewise.strategies.formulas.words import MAX_LENGTH, Span, Words
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import plain_name
from tapewise.venue.units import duration_ns

MAX_CHARACTERS, MAX_DEPTH = 2_000, 64
_SHOWN = 40  # characters on each side of a fault

_PARAMETERS = {
    name: list(inspect.signature(word).parameters.values())[1:]
    for name, word in vars(Words).items()
    if not name.startswith("_")
}
_AS_TYPED = str.maketrans(
    "\u201c\u201d\u2018\u2019\u2212\u2013\u00d7", "\"\"''--*"
)  # as an editor curls them
_ONLY_IN_REWARDS = "pnl", "fees", "traded"
_ARITHMETIC = {
    ast.Add: Op.ADD,
    ast.Sub: Op.SUBTRACT,
    ast.Mult: Op.MULTIPLY,
    ast.Div: Op.DIVIDE,
    ast.Pow: Op.POWER,
}
_ADVICE: dict[type, str] = {
    ast.BitXor: "write ** for a power",
    ast.BitAnd: "write 'and'",
    ast.BitOr: "write 'or'",
    ast.IfExp: "write where(condition, then, otherwise)",
    ast.Subscript: "write lag(x, n) for an earlier value",
    ast.Tuple: "write a decimal point, not a comma",
}


def parse(graph: Graph, title: str, text: str, is_reward: bool = False) -> Node:
    """`title` names the formula in an error."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{title} has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}")
    return _Parser(graph, title, " ".join(text.translate(_AS_TYPED).split()), is_reward).parse()


class _Parser:
    def __init__(self, graph: Graph, title: str, text: str, is_reward: bool) -> None:
        self._graph, self._node, self._title, self._text, self._is_reward = (
            graph,
            graph.node,
            title,
            text,
            is_reward,
        )

    def parse(self) -> Node:
        if not self._text:
            raise InputError(f"{self._title} is empty")
        for column, character in enumerate(self._text):
            if character == "#" or not (character.isascii() and character.isprintable()):
                raise self._error(f"{character!r} has no meaning here", column)
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self._text, mode="eval")
        except SyntaxError as error:
            hint = '. Put a span in quotes, as in "30s"' * ("literal" in error.msg and "invalid" in error.msg)
            raise self._error(
                error.msg.partition(";")[0] + hint, (error.offset or len(self._text)) - 1
            ) from None
        except (RecursionError, MemoryError):
            raise self._error(f"it is nested more than {MAX_DEPTH} deep", 0) from None
        return self._series(tree.body, TRADED, 0)

    def _series(self, tree: ast.expr, symbol: str, depth: int) -> Node:
        def part(tree: ast.expr) -> Node:
            return self._series(tree, symbol, depth + 1)

        with self._pointing_at(tree):
            if depth > MAX_DEPTH:
                raise FormulaError(f"it is nested more than {MAX_DEPTH} deep")
            match tree:
                case ast.Constant(int(value) | float(value)):
                    if value > sys.float_info.max:
                        raise FormulaError("this number is too large")
                    return self._graph.constant(value)
                case ast.Constant(str()):
                    raise FormulaError("a number or a formula belongs here, not text in quotes")
                case ast.Name(name):
                    return self._word(name.lower(), [], symbol, depth)
                case ast.Call(ast.Name(name), arguments, []):
                    return self._word(name.lower(), arguments, symbol, depth)
                case ast.Call(ast.Name()):
                    raise FormulaError("give the arguments in order, without their names")
                case ast.UnaryOp(ast.UAdd(), operand):
                    return part(operand)
                case ast.UnaryOp(ast.USub(), operand):
                    x = part(operand)
                    return (
                        self._graph.constant(0 - x.detail)
                        if isinstance(x.detail, float)
                        else self._node(Op.SUBTRACT, 0, x)
                    )
                case ast.UnaryOp(ast.Not(), operand):
                    return self._not(part(operand))
                case ast.BinOp(left, ast.Pow(), ast.Constant(2)):
                    x = part(left)
                    return self._node(Op.MULTIPLY, x, x)
                case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                    return self._node(_ARITHMETIC[type(op)], part(left), part(right))
                case ast.Compare(left, ops, others):
                    pairs = zip(ops, pairwise(map(part, [left, *others])), strict=True)
                    return self._all([self._compared(op, *pair) for op, pair in pairs])
                case ast.BoolOp(ast.And(), values):
                    return self._all([self._not(self._not(part(value))) for value in values])
                case ast.BoolOp(ast.Or(), values):
                    return self._not(self._all([self._not(part(value)) for value in values]))
            advice = _ADVICE.get(type(getattr(tree, "op", tree)))
            raise FormulaError("a formula cannot hold this" + (f": {advice}" if advice else ""))

    def _word(self, name: str, arguments: list[ast.expr], symbol: str, depth: int) -> Node:
        if name == "of":
            match arguments:
                case [ast.Constant(str(other)), formula] if plain_name(other):
                    return self._series(formula, plain_name(other), depth + 1)
            raise FormulaError('write of("ETHUSDT", formula)')
        if name not in _PARAMETERS:
            known = [word for word, taken in _PARAMETERS.items() if bool(taken) == bool(arguments)]
            [nearest] = difflib.get_close_matches(name, known + ["of"] * bool(arguments), n=1, cutoff=0)
            raise FormulaError(f"unknown word '{name[:_SHOWN]}' (did you mean '{nearest}'?)")
        if name in _ONLY_IN_REWARDS and not self._is_reward:
            raise FormulaError(f"only a reward can use {name}")
        parameters = _PARAMETERS[name]
        if len(arguments) != len(parameters):
            form = f"({', '.join(parameter.name for parameter in parameters)})" * bool(parameters)
            raise FormulaError(f"write {name}{form}")
        given = [
            self._series(tree, symbol, depth + 1)
            if parameter.annotation is Node
            else self._setting(tree, parameter.annotation)
            for tree, parameter in zip(arguments, parameters, strict=True)
        ]
        node: Node = getattr(Words(self._graph, symbol), name)(*given)
        return node

    def _setting(self, tree: ast.expr, kind: Any) -> object:
        value = tree.value if isinstance(tree, ast.Constant) else None
        with self._pointing_at(tree):
            if kind is str:
                return value
            if kind == Span or (kind is Extent and isinstance(value, str)):
                return _span_ns(value) if kind == Span else Extent(span_ns=_span_ns(value))
            most = MAX_LENGTH if kind is Extent else kind.__metadata__[0]
            if type(value) is not int or not 1 <= value <= most:
                or_span = ', or a span such as "30s". To bound a value, use clip()' * (kind is Extent)
                raise FormulaError(f"this must be a whole number from 1 to {most:,}{or_span}")
            return Extent(value) if kind is Extent else value

    def _compared(self, op: ast.cmpop, x: Node, y: Node) -> Node:
        match op:
            case ast.Lt() | ast.GtE():
                holds = self._node(Op.LESS, x, y)
            case ast.Gt() | ast.LtE():
                holds = self._node(Op.LESS, y, x)
            case ast.Eq() | ast.NotEq():
                holds = self._node(Op.EQUAL, x, y)
            case _:
                raise FormulaError("compare with <, <=, >, >=, == or !=")
        return self._not(holds) if isinstance(op, ast.GtE | ast.LtE | ast.NotEq) else holds

    def _not(self, x: Node) -> Node:
        return self._node(Op.EQUAL, x, 0)

    def _all(self, truths: list[Node]) -> Node:
        return reduce(lambda x, y: self._node(Op.MULTIPLY, x, y), truths)

    @contextmanager
    def _pointing_at(self, tree: ast.expr) -> Iterator[None]:
        try:
            yield
        except FormulaError as error:
            raise self._error(str(error), tree.col_offset) from None

    def _error(self, problem: str, column: int) -> InputError:
        column = max(column, 0)
        start = max(column - _SHOWN, 0)
        line = "".join(c if c.isprintable() else "?" for c in self._text[start : column + _SHOWN])
        return InputError(
            f"{self._title}, column {column + 1}: {problem}\n    {line}\n    {' ' * (column - start)}^"
        )


def _span_ns(value: object) -> int:
    try:
        if isinstance(value, str) and not value.strip().endswith("M"):  # a month, or a minute?
            return duration_ns(value, "a span")
    except InputError:
        pass
    raise FormulaError('this must be a span in quotes, such as "250ms", "30s", "5m", "4h" or "1d"')
