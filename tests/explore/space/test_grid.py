import itertools
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engines.settings import Setting
from explore import InputError, load_space, plan
from explore.space.expressions import Constraint
from explore.space.grid import balanced_order
from tests.helpers import HIVE_SPACE

HEAD = "game: hive\nbudget: 1s\nparameters:\n"
SIX_AXES = ["depth", "filters", "episodes", "simulations", "epochs", "batch_size"]
TRILLION = HEAD + "".join(f"  {name}: {{low: 1, high: 100, step: 1}}\n" for name in SIX_AXES)


@given(st.lists(st.integers(1, 6), min_size=1, max_size=4))
def test_the_order_visits_every_point_once_and_keeps_every_axis_even(sizes):
    points = list(map(tuple, balanced_order(sizes)))
    assert sorted(points) == list(itertools.product(*map(range, sizes)))
    for axis, size in enumerate(sizes):
        counts = [0] * size
        for point in points:
            counts[point[axis]] += 1
            assert max(counts) - min(counts) <= 1


@given(size=st.integers(20, 10_000), seen=st.integers(10, 20))
def test_a_prefix_of_a_long_axis_is_spread_over_its_range(size, seen):
    indices = [index for (index,) in itertools.islice(balanced_order([size]), seen)]
    assert sum(indices) / seen / (size - 1) == pytest.approx(0.5, abs=0.12)


def test_the_shipped_space_has_each_run_once():
    space = load_space(HIVE_SPACE)
    keys = [run.key for run in space]
    assert len(keys) == len(set(keys)) == space.runs


def test_a_few_designs_among_very_many_points_are_found_at_once(load):
    sparse = load(
        TRILLION
        + "constraints: [depth + filters + epochs == 3, episodes * simulations * batch_size == 2]"
    )
    assert sorted(run.design["episodes"] for run in sparse) == [1, 1, 2]
    idle = load(TRILLION.replace("step: 1", "step: 1, when: {heads: dense}"))
    assert [run.design for run in idle] == [{}]


def test_no_two_axes_of_the_shipped_space_move_in_lockstep():
    space = load_space(HIVE_SPACE)
    designs = [run.design for run in itertools.islice(space, 40)]
    for a, b in itertools.combinations(space.axes, 2):
        pairs = Counter((design[a], design[b]) for design in designs)
        assert len(pairs) == len(space.axes[a]) * len(space.axes[b])


def test_every_design_gets_one_seed_before_any_gets_two(load):
    runs = load(HEAD + "  depth: [1, 2, 3]\nrepeats: 2")
    assert [run.repeat for run in runs] == [0, 0, 0, 1, 1, 1]


def test_conditions_and_constraints_match_a_plain_enumeration(load):
    space = load(
        HEAD
        + """\
  dropout: {choices: [0, 0.3], when: {head_width: [64, 128]}}
  head_width: {choices: [32, 64, 128], when: {heads: dense}}
  heads: [dense, convolutional]
  depth: [2, 4, 8]
  filters: [8, 16]
  gate_games: {choices: [2, 4], when: {gate_threshold: 0.5}}
  symmetry: [false, true]
constraints:
  - 16 < depth * filters <= 64 or not symmetry
  - head_width >= 16 * depth
  - heads != 'Dense' or epochs / (filters - 8) > 1
"""
    )
    tops = [{"heads": "convolutional"}, {"heads": "dense", "head_width": 32}] + [
        {"heads": "dense", "head_width": w, "dropout": d} for w in (64, 128) for d in (0, 0.3)
    ]
    candidates = [
        top | {"depth": depth, "filters": filters, "symmetry": symmetry}
        for top, depth, filters, symmetry in itertools.product(
            tops, (2, 4, 8), (8, 16), (False, True)
        )
    ]
    expected = [
        design
        for design in candidates
        if (16 < design["depth"] * design["filters"] <= 64 or not design["symmetry"])
        and design.get("head_width", math.inf) >= 16 * design["depth"]
        and (design["heads"] != "dense" or design["filters"] == 8)
    ]
    designs = list(space.grid)
    assert space.configurations == len(designs) == len(expected)
    assert all(design in expected for design in designs)
    assert [design for design in candidates if design in space.grid] == expected


def test_a_trillion_configurations_are_counted_and_begun_without_being_listed(load, tmp_path):
    space = load(TRILLION)
    result = plan(space, db=tmp_path / "none.db")
    assert (result["configurations"], result["count_is_exact"]) == (10**12, True)
    assert len({run.design["epochs"] for run in itertools.islice(space, 100)}) == 100


def test_a_huge_space_with_constraints_or_conditions_is_counted_exactly(load):
    constrained = load(TRILLION + "constraints: [depth + filters + epochs <= 100]")
    assert constrained.grid.count == (math.comb(100, 3) * 10**6, True)
    conditional = TRILLION.replace("step: 1", "step: 1, when: {heads: dense}")
    assert load(conditional + "  heads: [dense, convolutional]").grid.count == (10**12 + 1, True)


def test_a_count_too_entangled_to_be_exact_says_so(load):
    grid = load(TRILLION + f"constraints: [{' + '.join(SIX_AXES)} <= 303]").grid
    assert grid.count == (pytest.approx(0.503 * 10**12, rel=0.005), False)
    assert max(sum(design.values()) for design in itertools.islice(grid, 200)) <= 303


def test_a_count_may_pass_64_bits(load):
    names = ["c_puct", "temperature", "noise_fraction", "weight_decay", "gate_threshold"]
    axis = "{low: 0, high: 1, points: 10000, when: {symmetry: true}}"
    space = load(HEAD + "".join(f"  {name}: {axis}\n" for name in names) + "  symmetry: [no, yes]")
    assert space.configurations == 10**20 + 1
    assert all(run in space for run in itertools.islice(space, 5))


def wide_space(load, constraints, high=10_000):
    axes = {f"p{n}": {"low": 1, "high": high, "step": 1} for n in range(3)}
    text = 'agent: command\ncommand: [a, "{p0}", "{p1}", "{p2}"]\nbudget: 1s'
    return load(text, axes | {"constraints": constraints})


def test_a_handful_of_designs_among_a_trillion_are_all_found(load):
    space = wide_space(load, ["p0 + p1 + p2 < 10"])
    expected = [p for p in itertools.product(range(1, 8), repeat=3) if sum(p) < 10]
    assert space.grid.count == (84, True)
    assert sorted(tuple(run.design.values()) for run in space) == expected
    with pytest.raises(InputError, match="no configuration meets"):
        wide_space(load, ["p0 + p1 + p2 < 3"])
    with pytest.raises(InputError, match="too few configurations to find by sampling"):
        wide_space(load, ["p0 == p1 == p2 and p0 % 100 == 0"])


OPERATORS = st.sampled_from(["+", "-", "*", "/", "//", "%", "**"])
COMPARISONS = st.sampled_from(["<", "<=", ">", ">=", "==", "!="])
TERMS = st.recursive(
    st.sampled_from(["a", "b", "0", "2", "0.5"]),
    lambda t: st.builds("(-{})".format, t) | st.builds("({} {} {})".format, t, OPERATORS, t),
    max_leaves=5,
)
TESTS = st.builds("{} {} {}".format, TERMS, COMPARISONS, TERMS)
FORMS = st.sampled_from(["{}", "not {}", "{} and {}", "{} or not {}", "not ({} or {})"])


@settings(max_examples=300)
@given(st.builds(str.format, FORMS, TESTS, TESTS), st.integers(-3, 2))
def test_narrowing_an_axis_never_drops_a_value_that_some_design_has(text, low):
    constraint = Constraint(text, {"a": Setting(1), "b": Setting(1)})
    a, b = np.arange(-3.0, 4), np.arange(low, 4.0)
    holds = np.broadcast_to(constraint.value({"a": a[:, None], "b": b}), (len(a), len(b)))
    assert (constraint.may_hold({"a": (a, a), "b": (b[0], b[-1])}) >= holds.any(axis=1)).all()


def test_many_axes_are_planned_up_to_a_limit(load, tmp_path):
    def space(count, values, more=""):
        names = [f"p{n}" for n in range(count)]
        words = " ".join(f"{{{name}}}" for name in names)
        tie = f"constraints: ['{'+'.join(names[:90])} > 0']" if more else ""
        text = f"agent: command\ncommand: a {words}\nbudget: 1s\n{tie}"
        return load(text, dict.fromkeys(names, values))

    db = tmp_path / "none.db"
    assert plan(space(200, [1, 2]), db=db)["configurations"] == 2**200
    assert plan(space(200, [1], "tied"), db=db)["configurations"] == 1
    with pytest.raises(InputError, match="limit of 200 axes"):
        space(700, [1, 2])
    with pytest.raises(InputError, match=r"limit of 1e\+100 combinations"):
        space(200, [1, 2, 3, 4])
