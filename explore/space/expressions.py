"""Arithmetic such as `depth * filters <= 512`, evaluated over whole arrays of designs at once."""

import ast
import functools
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from simpleeval import SimpleEval

from engines.jobs import Budget
from engines.settings import Setting, Values
from explore.errors import suggestion
from explore.space.document import ErrorCollector, SourceLocation, YamlNode
from explore.units import parse_energy, parse_name, parse_power, parse_setting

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
_FLAGS = {"true": True, "false": False}


class Expression:
    """Arithmetic on parameters. The constructor raises ValueError for one that cannot be used."""

    def __init__(self, text: str, known: Mapping[str, Setting]) -> None:
        self.text = text.strip()
        self._tree = _parse(self.text)
        nodes = list(ast.walk(self._tree))
        self.names = {node.id for node in nodes if isinstance(node, ast.Name)} - set(_FLAGS)
        for name in sorted(self.names - set(known)):
            is_value = any(name in declaration.choices for declaration in known.values())
            fix = f"put the value in quotes: '{name}'" if is_value else suggestion(name, known)
            raise ValueError(f"unknown parameter '{name}'; {fix}")
        read = [known[name] for name in sorted(self.names)]
        choices = tuple(choice for declaration in read for choice in declaration.choices)
        try:
            for node in nodes:
                if isinstance(node, ast.Constant):
                    node.value = _constant(node.value, choices)
            self._kind = self.value({n: known[n].default for n in self.names}).dtype.kind
        except RecursionError:
            raise ValueError("too long a chain of operations; split it in two") from None
        except (TypeError, OverflowError):
            raise ValueError(
                f"{self.text!r} treats as a number something that is not one"
            ) from None

    def value(self, values: Mapping[str, Any]) -> Any:
        """For values, or for arrays of them that broadcast together."""
        arrays = {name: np.asarray(values[name]) for name in self.names}
        # In floating point, nothing wraps round or takes long, and dividing by zero gives infinity.
        names = {n: a if a.dtype.kind in "bU" else a.astype(float) for n, a in arrays.items()}
        with np.errstate(all="ignore"):
            return np.asarray(_ArrayEval(names | _FLAGS).eval(self.text, self._tree))


class Constraint(Expression):
    def __init__(self, text: str, known: Mapping[str, Setting]) -> None:
        super().__init__(text, known)
        if self._kind != "b":
            raise ValueError(f"{self.text!r} is not a condition; add a comparison, like '<= 512'")


class Formula(Expression):
    def __init__(self, text: str, known: Mapping[str, Setting]) -> None:
        super().__init__(text, known)
        if self._kind != "f":
            raise ValueError(f"{self.text!r} is not an amount; write one like '2 * depth + 10'")


def _parse(text: str) -> ast.expr:
    try:
        tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError):
        tree = None
    if tree is None or not all(isinstance(n, (*_SYNTAX, *_OPERATORS)) for n in ast.walk(tree)):
        raise ValueError(
            f"{text!r} is not plain arithmetic; use parameters, numbers, quoted values, "
            "+ - * / // % **, == != < <= > >=, and, or, not"
        )
    return tree


def _constant(value: Any, choices: tuple[str, ...]) -> Any:
    if isinstance(value, str) and choices:
        if value in choices:
            return value
        return parse_setting(value, Setting("", "", choices=choices))
    if not isinstance(value, int | float):
        raise TypeError
    return value if isinstance(value, bool) else float(value)


class _ArrayEval(SimpleEval):  # type: ignore[misc]
    """Python's `and`, `or` and chained comparisons ask for one truth value, so NumPy's stand in."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        super().__init__(operators=_OPERATORS, names=names)

    def _eval_boolop(self, node: ast.BoolOp) -> Any:
        return functools.reduce(self.operators[type(node.op)], map(self._eval, node.values))

    def _eval_compare(self, node: ast.Compare) -> Any:
        terms = [self._eval(term) for term in (node.left, *node.comparators)]
        links = zip(node.ops, terms, terms[1:], strict=False)
        return functools.reduce(
            np.logical_and, (self.operators[type(o)](a, b) for o, a, b in links)
        )


# A space's `cost` section: what a run is said to cost, with nothing measured.

_TIME_UNITS = {"node_seconds": 1, "node_minutes": 60, "node_hours": 3600}
_ENERGY_PARSERS = {"energy": parse_energy, "power": parse_power}
_BUDGET_NAMES = dict.fromkeys(["iterations", "budget_seconds"], Setting(1.0, ""))
COST_KEYS = (*_TIME_UNITS, *_ENERGY_PARSERS, "source")


class TimeFormula(NamedTuple):
    formula: Formula
    unit_seconds: float
    place: SourceLocation


@dataclass(frozen=True)
class DeclaredCost:
    time: TimeFormula  # of one run
    joules: float | None  # of any run, however long
    watts: float | None  # of a node
    source: str | None

    def missing_limits(self, budget: Budget) -> list[str]:
        """What its formula needs of a budget, and this one lacks."""
        return sorted(self.time.formula.names & _BUDGET_NAMES.keys() - budget_values(budget).keys())


def budget_values(budget: Budget) -> Values:
    """What a formula may use beside the parameters."""
    limits = zip(_BUDGET_NAMES, [budget.iterations, budget.seconds], strict=True)
    return {name: limit for name, limit in limits if limit}


def read_cost(
    node: YamlNode | None, parameters: dict[str, Setting], errors: ErrorCollector
) -> DeclaredCost | None:
    if node is None or node.value == "":
        return None
    before, keys = len(errors), errors.mapping(node, "cost", COST_KEYS)
    known = parameters | _BUDGET_NAMES
    times = [
        TimeFormula(formula, unit, keys[key].place)
        for key, unit in _TIME_UNITS.items()
        if key in keys and (formula := errors.parsed(keys[key], key, lambda t: Formula(t, known)))
    ]
    if len(times) != 1 and len(errors) == before:
        errors.add(node.place, f"cost: give a run's time as one of {', '.join(_TIME_UNITS)}")
    if keys.keys() >= _ENERGY_PARSERS.keys():
        errors.add(node.place, "cost: give 'energy' or 'power', not both")
    joules, watts = (errors.optional(keys, key, parse) for key, parse in _ENERGY_PARSERS.items())
    source = errors.optional(keys, "source", parse_name)
    return DeclaredCost(times[0], joules, watts, source) if times else None
