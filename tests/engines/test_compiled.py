"""The compiled networks, against PyTorch."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from engines.arena import sample_games
from engines.games import GAMES
from engines.games.hive import HIVE
from engines.nets import NetworkSettings
from engines.nets.model import CPU, untrained_model
from engines.search import SEARCHES, SearchSettings
from engines.search.evaluators import CompiledEvaluator
from engines.search.guided import make_search
from engines.settings import declared_settings, settings_from
from engines.stopwatch import no_progress
from tests.helpers import ROOT, encode

ARCHITECTURES = {
    "depth": st.integers(1, 6),
    "filters": st.integers(1, 40),
    "residual": st.booleans(),
    "heads": st.sampled_from(["convolutional", "dense"]),
    "head_width": st.integers(2, 40),
}
BOARDS = {
    "hive": {"window": st.integers(3, 13)},
    "voronoi": {"discretisation": st.integers(2, 8)},
    "draft": {"roster_size": st.just(20)},
}


def designs(game):
    declared = declared_settings(GAMES[game].encoding_settings).items()
    choices = {name: st.sampled_from(each.choices) for name, each in declared if each.choices}
    return st.fixed_dictionaries(ARCHITECTURES | choices | BOARDS.get(game, {}))


def trained_looking(spec, design, positions):
    """A model whose biases, norms and outputs are all far from where they start."""
    torch.manual_seed(0)
    model = untrained_model(spec.encoding(design), settings_from(NetworkSettings, design), CPU)
    with torch.no_grad():
        for weight in model.network.parameters():
            weight += torch.randn_like(weight) * (0.3 if weight.ndim == 1 else 0.05)
        for _ in range(4):
            model.network(encode(model.encoding, positions))
    return model


@pytest.mark.parametrize("game", GAMES)
@settings(max_examples=15)
@given(data=st.data(), count=st.integers(2, 40))
def test_a_compiled_network_gives_what_pytorch_does_in_any_batch(game, data, count):
    spec, design = GAMES[game], data.draw(designs(game))
    rules = spec.game(design | {"newcomers": 3})  # a flat head has no weights for those
    plies = min(60, spec.typical_plies(design))
    positions = rules.positions(sample_games(rules, count, plies, np.random.default_rng(0)).states)
    model = trained_looking(spec, design, positions)
    evaluate = model.evaluator(no_progress)
    assert isinstance(evaluate, CompiledEvaluator)
    priors, values = evaluate(positions)
    with torch.no_grad():
        logits, expected = model.network.eval()(encode(model.encoding, positions))
    rows = logits.split(np.diff(positions.offsets).tolist())
    np.testing.assert_allclose(priors, torch.cat([row.softmax(0) for row in rows]), atol=1e-4)
    np.testing.assert_allclose(values, expected, atol=1e-4)
    last_priors, (last_value,) = evaluate(rules.positions(positions.states[-1:]))
    assert np.array_equal(last_priors, priors[positions.offsets[-2] :]) and last_value == values[-1]


@pytest.mark.parametrize("game", GAMES)
@settings(max_examples=10)
@given(data=st.data(), count=st.integers(2, 40), filters=st.sampled_from([16, 32, 48]))
def test_compiled_training_has_the_gradients_of_pytorch(game, data, count, filters):
    spec, design = GAMES[game], data.draw(designs(game)) | {"filters": filters}
    rules, plies = spec.game(design), min(60, spec.typical_plies(design))
    positions = rules.positions(sample_games(rules, count, plies, np.random.default_rng(0)).states)
    model = trained_looking(spec, design, positions)
    network, encoded = model.network, encode(model.encoding, positions)

    def gradients(forward):
        logits, values = forward(encoded, no_progress)
        loss = logits.sin().sum() + values.square().sum()
        return [logits, *torch.autograd.grad(loss, [*network.parameters()], materialize_grads=True)]

    compiled = model.for_training(network)
    assert compiled is not network
    for ours, theirs in zip(gradients(compiled), gradients(network), strict=True):
        assert (ours - theirs).norm() <= 1e-3 * (theirs.norm() + 0.1)
    assert all(map(torch.equal, gradients(compiled), gradients(compiled)))  # no stale memory counts


@pytest.fixture(scope="module")
def states():
    return sample_games(HIVE.game({}), 9, 40, np.random.default_rng(0)).states


@pytest.mark.parametrize("kind", SEARCHES)
@pytest.mark.parametrize("board", ["hybrid", "mobility"])
def test_the_compiled_loop_searches_as_the_python_loop_does(states, kind, board):
    game, work = HIVE.game({"max_plies": 42}), []
    evaluate = trained_looking(HIVE, {"board": board}, game.positions(states)).evaluator(
        work.append
    )
    search = make_search(game, SearchSettings(search=kind, simulations=200), batch_size=9)
    linked, calls, evaluated = search.run(states, evaluate), len(work), sum(work)
    in_python = search.run(states, lambda positions: evaluate(positions))
    assert np.array_equal(linked.visits, in_python.visits)
    assert np.array_equal(linked.values, in_python.values)
    assert 2 < calls < 50 and sum(work) == 2 * evaluated


@pytest.mark.parametrize("board", ["hybrid", "cells"])
@pytest.mark.parametrize("name", ["trunk", "policy", "value"])
def test_a_weight_that_is_not_a_number_is_noticed(states, board, name):
    positions = HIVE.game({}).positions(states)
    model = trained_looking(HIVE, {"board": board}, positions)
    next(w for key, w in model.network.named_parameters() if name in key).data.fill_(np.nan)
    with pytest.raises(FloatingPointError):
        model.evaluator(no_progress)(positions)


@pytest.mark.parametrize("has_bfloat16", [False, True])
def test_a_fixed_rule_picks_the_code_and_the_precision(monkeypatch, has_bfloat16):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_bfloat16})

    def path(network):
        model = untrained_model(HIVE.encoding({}), network, CPU)
        return isinstance(
            model.evaluator(no_progress), CompiledEvaluator
        ), model.device.mixed_precision

    for network, auto in (
        (NetworkSettings(), (True, False)),
        (NetworkSettings(1, 256), (False, has_bfloat16)),
    ):
        assert path(network) == auto
        assert path(replace(network, inference="pytorch")) == (False, False)


@pytest.mark.slow
def test_the_same_holds_on_a_processor_with_only_its_basic_instructions(tmp_path):
    generic = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    test = f"{__file__}::test_the_compiled_loop_searches_as_the_python_loop_does[hybrid-puct]"
    oracle = f"{__file__}::test_a_compiled_network_gives_what_pytorch_does_in_any_batch[hive]"
    command = [sys.executable, "-m", "pytest", "-q", test, oracle]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | generic, capture_output=True, text=True
    )
    assert "2 passed" in done.stdout, done.stdout
