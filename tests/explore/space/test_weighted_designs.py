import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from explore import load_space

TANGLED = """\
game: hive
budget: 1s
parameters:
  dropout: {choices: [0, 0.3], when: {head_width: [64, 128]}}
  head_width: {choices: [32, 64, 128], when: {heads: dense}}
  heads: [dense, convolutional]
  depth: [2, 4, 8]
  filters: [8, 16]
  epochs: [1, 2, 3]
  gate_games: {choices: [2, 4], when: {gate_threshold: 0.5}}
constraints: [depth * filters <= 64]
"""
AXES = ["dropout", "head_width", "heads", "depth", "filters", "epochs", "gate_games"]


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    path = tmp_path_factory.mktemp("tangled") / "space.yaml"
    path.write_text(TANGLED)
    return load_space(path).grid


@given(
    names=st.lists(st.sampled_from(AXES), unique=True),
    only=st.none() | st.tuples(st.sampled_from(AXES), st.integers(0, 1)),
)
def test_weighted_designs_count_what_a_listing_would(grid, names, only):
    designs = list(grid)
    if only:
        wanted = grid.axes[only[0]].values[only[1]]
        designs = [design for design in designs if design.get(only[0], wanted) == wanted]
    weighted_designs, counted = grid.weighted_designs(names, 1000, only), Counter()
    for design, weight in zip(weighted_designs, weighted_designs.weights, strict=True):
        counted[tuple(map(design.get, names))] += weight
    assert weighted_designs.is_exact
    assert counted == Counter(tuple(map(design.get, names)) for design in designs)


def test_a_sample_holds_only_real_designs_in_their_true_proportions(grid):
    weighted_designs = grid.weighted_designs(AXES, 60)
    assert not weighted_designs.is_exact
    assert all(design in grid for design in weighted_designs)
    assert weighted_designs.weights.sum() == pytest.approx(grid.count.designs)
    for axis in ("head_width", "depth", "epochs"):
        listed = sum(design.get(axis, 5) for design in grid)
        assert weighted_designs.weights @ weighted_designs.column(axis, 5) == pytest.approx(
            listed, rel=0.03
        )


def test_a_group_too_large_to_count_is_sampled_too(load):
    names = ["depth", "filters", "episodes", "epochs"]
    axes = "".join(f"  {name}: {{low: 1, high: 100, step: 1}}\n" for name in names)
    rule = f"constraints: [{' + '.join(names)} <= 100]"
    weighted_designs = load(
        f"game: hive\nbudget: 1s\nparameters:\n{axes}{rule}"
    ).grid.weighted_designs(names, 2000)
    mean = 101 / 5  # four of five parts that sum to 101
    total = weighted_designs.weights @ weighted_designs.column("depth", 0)
    assert total == pytest.approx(math.comb(100, 4) * mean, rel=0.06)
