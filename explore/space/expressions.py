"""The arithmetic in a space: constraints such as `depth * filters <= 512`, and a declared cost.

An expression is evaluated over whole arrays of designs at once.
"""

import ast
import functools
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from simpleeval import SimpleEval

from engines.jobs import Budget
from engines.settings import Setting, Values, default_values
from explore.errors import suggestion
from explore.space.document import SourceLocation, typeset_mistake
from explore.units import parse_setting

_BUDGET_VARIABLES = dict.fromkeys(["iterations", "budget_seconds"], Setting(1.0))
_OPERATORS = {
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


class Formula(Expression):
    """An expression whose value is a cost. It may read the budget's limits too."""

    def __init__(self, text: str, declarations: Mapping[str, Setting]) -> None:
        super().__init__(text, {**declarations, **_BUDGET_VARIABLES})
        if self._dtype.kind != "f":
            raise ValueError(f"{self.text!r} is not an amount; write one like '2 * depth + 10'")


def _parse(text: str) -> ast.expr:
    try:
        tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError):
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
