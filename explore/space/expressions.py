"""The arithmetic in a space: constraints such as `depth * filters <= 512`, and a declared cost.

An expression is evaluated over whole arrays of designs at once.
"""

import ast
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from simpleeval import SimpleEval

from engines.jobs import Budget
from engines.settings import Setting, Values, default_values
from explore.errors import suggestion
from explore.space.document import SourceLocation, typeset_mistake
from explore.units import parse_setting

_BUDGET_VARIABLES = dict.fromkeys(["iterations", "budget_seconds"], Setting(1.0))
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_SYNTAX = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Name, ast.Load, ast.Constant)
_BOOLEANS = {"true": True, "false": False}


class Expression:
    """Arithmetic on declared parameters. The constructor raises ValueError for any other text."""

    def __init__(self, text: str, declarations: Mapping[str, Setting]) -> None:
        self.text = text.strip()
        self._tree = _parse(self.text)
        nodes = list(ast.walk(self._tree))
        # The parameters that the expression reads.
        self.names = {node.id for node in nodes if isinstance(node, ast.Name)} - set(_BOOLEANS)
        for name in sorted(self.names - set(declarations)):
            fix = suggestion(name, declarations)
            if any(name in declaration.choices for declaration in declarations.values()):
                fix = f"put the value in quotes: '{name}'"
            raise ValueError(f"unknown parameter '{name}'; {fix}")
        used = {name: declarations[name] for name in sorted(self.names)}
        choices = tuple(choice for declaration in used.values() for choice in declaration.choices)
        try:
            for node in nodes:
                if isinstance(node, ast.Constant):
                    node.value = _constant(node.value, choices)
            self._dtype = self.value(default_values(used)).dtype
        except RecursionError:
            raise ValueError("too long a chain of operations; split it in two") from None
        except (TypeError, OverflowError):
            message = f"{self.text!r} treats as a number something that is not one"
            raise ValueError(message) from None

    def value(self, values: Mapping[str, ArrayLike]) -> NDArray[Any]:
        """Returns the result for `values`, which may be arrays that broadcast together."""
        arrays = {name: np.asarray(values[name]) for name in self.names}
        # In floating point, nothing wraps round or takes long, and dividing by zero gives infinity.
        names = {n: a if a.dtype.kind in "bU" else a.astype(float) for n, a in arrays.items()}
        with np.errstate(all="ignore"):
            evaluator = _ArrayEval(operators=_OPERATORS, names=names | _BOOLEANS)
            return np.asarray(evaluator.eval(self.text, self._tree))


class Constraint(Expression):
    """An expression that is true for the designs that are allowed."""

    def __init__(self, text: str, declarations: Mapping[str, Setting]) -> None:
        super().__init__(text, declarations)
        if self._dtype.kind != "b":
            raise ValueError(f"{self.text!r} is not a condition; add a comparison, like '<= 512'")

    def may_hold(self, bounds: Mapping[str, "Bounds"]) -> NDArray[np.bool_]:
        """Returns False where no numbers within `bounds` meet it. Other names are unbounded."""
        with np.errstate(all="ignore"):
            return np.asarray(_truth(_bounds(self._tree, bounds))[1] > 0)


class Formula(Expression):
    """An expression whose value is a cost. It may read the budget's limits too."""

    def __init__(self, text: str, declarations: Mapping[str, Setting]) -> None:
        super().__init__(text, {**declarations, **_BUDGET_VARIABLES})
        if self._dtype.kind != "f":
            raise ValueError(f"{self.text!r} is not an amount; write one like '2 * depth + 10'")


class _DottedNames(ast.NodeTransformer):
    """Makes one name of `model.depth`, which Python takes for an attribute."""

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        owner = self.visit(node.value)
        return (
            ast.Name(f"{owner.id}.{node.attr}", ast.Load()) if isinstance(owner, ast.Name) else node
        )


def _parse(text: str) -> ast.expr:
    tree: ast.expr | None
    try:
        tree = ast.parse(text, mode="eval").body
        if any(isinstance(node, ast.Attribute) for node in ast.walk(tree)):
            tree = _DottedNames().visit(tree)
    except (SyntaxError, ValueError, RecursionError):
        tree = None
    if tree and all(isinstance(node, (*_SYNTAX, *_OPERATORS)) for node in ast.walk(tree)):
        return tree
    fix = typeset_mistake(text, start="") or (
        "use parameters, numbers, quoted values, + - * / // % **, == != < <= > >=, and, or, not"
    )
    raise ValueError(f"{text!r} is not plain arithmetic; {fix}")


def _constant(value: Any, choices: tuple[str, ...]) -> Any:
    """Returns a literal as it is compared: a choice in its one spelling, a flag or a float."""
    if isinstance(value, str) and choices:
        return value if value in choices else parse_setting(value, Setting("", choices=choices))
    if not isinstance(value, int | float):
        raise TypeError
    return value if isinstance(value, bool) else float(value)


class _ArrayEval(SimpleEval):  # type: ignore[misc]
    """Evaluates `and`, `or` and chained comparisons with NumPy, as Python's take no arrays."""

    def _eval_boolop(self, node: ast.BoolOp) -> Any:
        return functools.reduce(self.operators[type(node.op)], map(self._eval, node.values))

    def _eval_compare(self, node: ast.Compare) -> Any:
        operands = [self._eval(operand) for operand in (node.left, *node.comparators)]
        comparisons = zip(node.ops, operands, operands[1:], strict=False)
        results = (self.operators[type(op)](left, right) for op, left, right in comparisons)
        return functools.reduce(np.logical_and, results)


Bounds: TypeAlias = tuple[Any, Any]  # the lowest and highest value: numbers, or arrays of them
_UNBOUNDED: Bounds = -np.inf, np.inf


def _bounds(node: ast.expr, names: Mapping[str, Bounds]) -> Bounds:
    """Bounds the value of `node` by interval arithmetic, with 0 for false and 1 for true."""
    match node:
        case ast.Name(id=name):
            return names.get(name, _UNBOUNDED)
        case ast.Constant(value=float(number)):
            return number, number
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            low, high = _bounds(operand, names)
            return -high, -low
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            low, high = _truth(_bounds(operand, names))
            return 1 - high, 1 - low
        case ast.BoolOp(op=op, values=values):
            combine = np.minimum if isinstance(op, ast.And) else np.maximum
            return _reduce(combine, [_truth(_bounds(value, names)) for value in values])
        case ast.Compare(left=left, ops=ops, comparators=rest):
            operands = [_bounds(each, names) for each in (left, *rest)]
            return _reduce(np.minimum, list(map(_compare, ops, operands, operands[1:])))
        case ast.BinOp(left=left, op=op, right=right) if not isinstance(op, ast.Mod):
            first, second = _bounds(left, names), _bounds(right, names)
            corners = np.broadcast_arrays(
                *(_OPERATORS[type(op)](a, b) for a in first for b in second)
            )
            is_monotonic = ~np.isnan(corners).any(axis=0)  # then the extremes are at corners
            if isinstance(op, ast.Div | ast.FloorDiv):
                is_monotonic &= (second[0] > 0) | (second[1] < 0)
            elif isinstance(op, ast.Pow):
                is_monotonic &= first[0] > 0
            low, high = np.min(corners, axis=0), np.max(corners, axis=0)
            return np.where(is_monotonic, low, -np.inf), np.where(is_monotonic, high, np.inf)
    return _UNBOUNDED


def _compare(op: ast.cmpop, left: Bounds, right: Bounds) -> Bounds:
    """Bounds the truth of a comparison. An unbounded side may be NaN, so then it may be either."""
    if isinstance(op, ast.Eq | ast.NotEq):
        may_equal = 1.0 * ((left[0] <= right[1]) & (right[0] <= left[1]))
        return (0.0, may_equal) if isinstance(op, ast.Eq) else (1 - may_equal, 1.0)
    if isinstance(op, ast.Gt | ast.GtE):
        left, right = right, left
    below = np.less if isinstance(op, ast.Lt | ast.Gt) else np.less_equal
    must = below(left[1], right[0]) & np.isfinite(left[1]) & np.isfinite(right[0])
    return 1.0 * must, 1.0 * below(left[0], right[1])


def _truth(bounds: Bounds) -> Bounds:
    low, high = bounds
    return 1.0 * ((low > 0) | (high < 0)), 1.0 * ((low != 0) | (high != 0))


def _reduce(combine: Callable[[Any, Any], Any], parts: Sequence[Bounds]) -> Bounds:
    low, high = (functools.reduce(combine, ends) for ends in zip(*parts, strict=True))
    return low, high


class TimeFormula(NamedTuple):
    """The node time of one run: a formula, the seconds in its unit, and where it was written."""

    formula: Formula
    unit_seconds: float
    location: SourceLocation


@dataclass(frozen=True)
class DeclaredCost:
    """A space's `cost` section: what a run is said to cost, with nothing measured."""

    time: TimeFormula
    joules: float | None  # the energy of any run, however long
    watts: float | None  # the power of a node, if `joules` is not given
    source: str | None  # where the figures come from

    def missing_limits(self, budget: Budget) -> list[str]:
        """Returns the limits that the formula reads and that `budget` does not have."""
        missing = _BUDGET_VARIABLES.keys() - budget_values(budget).keys()
        return sorted(self.time.formula.names & missing)


def budget_values(budget: Budget) -> Values:
    """Returns the limits that `budget` has, by their names in a formula."""
    limits = zip(_BUDGET_VARIABLES, [budget.iterations, budget.seconds], strict=True)
    return {name: limit for name, limit in limits if limit}
