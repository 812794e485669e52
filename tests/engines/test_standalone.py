"""Networks as plain tensors: ours and a user's, in PyTorch and in ONNX Runtime."""

import json

import numpy as np
import onnxruntime
import pytest
import torch

import explore
from engines import ragged
from engines.alphazero.trainer import new_model
from engines.games import GAMES
from engines.nets import tensors
from engines.nets.standalone import TrainedModel, to_onnx
from engines.stopwatch import no_progress
from tests.helpers import ROOT, TRANSFORMER, encode, random_game

OWN = f"{TRANSFORMER}:build"
DESIGNS = {
    "convolutional": ("hive", {"action_encoding": "tile_relative", "window": 5, "residual": True}),
    "dense": ("hive", {"board": "original", "heads": "dense", "dropout": 0.3}),
    "features": ("checkers", {"board": "squares_and_pieces"}),
    "cells": ("hive", {"board": "mobility", "residual": True}),
    "relevance": ("draft", {"battle": True}),
    "flat": ("draft", {"head": "flat"}),
    "minichess": ("minichess", {"heads": "dense"}),
    "voronoi": ("voronoi", {"discretisation": 6}),
    "transformer": ("checkers", {"board": "squares_and_pieces", "network": OWN}),
}
_SLOW = ("features", "relevance", "flat", "minichess", "voronoi")


def designs(quick):
    return [n if n in quick else pytest.param(n, marks=pytest.mark.slow) for n in DESIGNS]


def built(name, game=None, **changes):
    """Returns a model with weights and batch norms like trained ones, and its standalone form."""
    game, design = (game, {}) if game else DESIGNS[name]
    overrides = {"game": game, "parameters": {"depth": 3, "filters": 8} | design | changes}
    space = explore.load_space(ROOT / "spaces" / "hive.yaml", overrides | {"evaluate": {}})
    parameters, spec = space.job(next(iter(space))).parameters, GAMES[game]
    torch.manual_seed(0)
    model = new_model(spec, parameters)
    for tensor in model.network.state_dict().values():
        if tensor.is_floating_point():
            tensor += 0.1 * torch.randn_like(tensor)
    description = model.description(game, spec, parameters)
    return model, TrainedModel(model, spec.game(parameters), description)


def searched(model, standalone):
    """Returns the inputs of some positions, their moves' places, and what a search is told."""
    positions = standalone._game.positions(random_game(standalone._game, 1, 24)[::2].copy())
    encoded, shape = encode(model.encoding, positions), model.encoding.shape
    indices = tensors.policy_indices(encoded, shape, standalone.description["outputs"]["policy"])

    def priors_of(policy):
        logits = policy.reshape(len(policy), -1)[encoded.rows[:, None], indices].sum(1)
        return ragged.softmax(logits, positions.offsets)

    return tensors.inputs_of(encoded, shape), priors_of, model.evaluator(no_progress)(positions)


@pytest.mark.parametrize("name", designs(DESIGNS.keys() - _SLOW))
def test_the_whole_policy_holds_the_priors_that_search_gets(name):
    model, standalone = built(name)
    inputs, priors_of, (priors, values) = searched(model, standalone)
    policy, found = standalone(**{k: torch.from_numpy(v) for k, v in inputs.items()})
    np.testing.assert_allclose(priors_of(policy.detach().numpy()), priors, atol=1e-4)
    np.testing.assert_allclose(found.detach(), values, atol=1e-4)
    assert policy.requires_grad and values.std() > 1e-3


@pytest.mark.parametrize("name", designs(["convolutional"]))
def test_onnx_runtime_gives_the_networks_outputs(name):
    model, standalone = built(name)
    file = to_onnx(standalone)
    session = onnxruntime.InferenceSession(file)
    inputs, priors_of, (priors, _) = searched(model, standalone)
    with torch.no_grad():
        expected = standalone(*map(torch.from_numpy, inputs.values()))
    outputs = session.run(["policy", "value"], inputs)
    for theirs, ours in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(theirs, ours, atol=1e-4, rtol=0)
    np.testing.assert_allclose(priors_of(outputs[0]), priors, atol=1e-4)

    reference = json.loads(session.get_modelmeta().custom_metadata_map["az-explore"])["reference"]
    given = {k: np.array(v, inputs[k].dtype) for k, v in reference["inputs"].items()}
    for output, key in zip(session.run(None, given), ("policy", "value"), strict=True):
        np.testing.assert_allclose(output, reference["outputs"][key], atol=1e-4, rtol=0)
    assert len(reference["moves"]) == 7 and str(ROOT).encode() not in file


def test_the_layout_of_minichess_is_as_its_description_says():
    position = "1r2k/P4/5/3p1/KN1Q1 b - - 0 1"  # Black sees the ranks upside down
    _, model = built("", "minichess", board="signed", action_encoding="move_types")
    planes = model.encode(position)["planes"][0, 0]
    assert planes[[0, 0, 3, 4, 1], [1, 4, 3, 3, 0]].tolist() == [4, 6, 1, -5, -1]
    indices = model.move_indices("1r2k/P4/5/3p1/K1N2 b - - 0 1")
    assert indices["b5b2"] == [(4 * 0 + 3 - 1) * 25 + 1]  # three squares ahead, from row 0
    assert indices["d2c1n"] == [(40 + 3 * 0 + 1 - 1) * 25 + 5 * 3 + 3]
    assert "plane 40 + 3 × (`kind` − 2) + 1" in model.description["layout"]["action_encoding"]


@pytest.mark.parametrize("game", GAMES)
def test_every_board_and_encoding_has_its_layout(game):
    from engines.settings import declared_settings

    for name, each in declared_settings(GAMES[game].encoding_settings).items():
        values = (False, True) if isinstance(each.default, bool) else each.choices
        assert tuple(GAMES[game].layouts.get(name, ())) == values
    assert list(GAMES["hive"].layout({"board": "cells"})) == ["board"]
