import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from engines import ragged
from engines.games.hive import HIVE
from engines.nets.evaluator import NetworkEvaluator
from engines.nets.network import Network
from engines.nets.settings import NetworkSettings
from engines.training.loss import loss
from engines.training.replay import Batch
from tests.helpers import random_game

both_heads = pytest.mark.parametrize("heads", ["dense", "convolutional"])


@pytest.fixture(scope="module")
def positions():
    game = HIVE.game({})
    return game.positions(random_game(game, 0, 40))


def build(heads, **values):
    torch.manual_seed(0)
    encoding = HIVE.encoding(values)
    return Network(encoding.shape, NetworkSettings(heads=heads, depth=2)), encoding


@both_heads
def test_the_evaluator_gives_what_the_network_does(positions, heads):
    network, encoding = build(heads, board="original")
    encoded = encoding.encode(positions)
    network(encoded)  # moves the batch norms' statistics, so that folding them matters
    work = []
    priors, values = NetworkEvaluator(network, encoding, work.append)(positions)
    assert network.training
    logits, expected_values = network.eval()(encoded)
    rows = torch.split(logits.detach(), np.diff(positions.offsets).tolist())
    np.testing.assert_allclose(priors, torch.cat([row.softmax(0) for row in rows]), atol=1e-6)
    np.testing.assert_allclose(values, expected_values.detach(), atol=1e-6)
    assert work == [0, 0, len(positions.states)]  # each layer, then the batch


def test_a_convolutional_policy_is_a_full_convolution_read_at_the_moves(positions):
    network, encoding = build("convolutional", action_encoding="tile_relative")
    encoded, policy = encoding.encode(positions), network.eval().heads.policy
    trunk = torch.nn.Sequential(*network.trunk)
    features = trunk(torch.from_numpy(encoded.planes).permute(0, 3, 1, 2))
    full = torch.conv2d(features, policy.weight[:, :, None, None], policy.bias).flatten(2)
    expected = full[encoded.rows, encoded.action_planes, encoded.cells]
    torch.testing.assert_close(network(encoded)[0], expected)


@both_heads
def test_the_loss_is_squared_error_and_cross_entropy(positions, heads):
    network, encoding = build(heads)
    rng, encoded = np.random.default_rng(0), encoding.encode(positions)
    policies = ragged.normalised(rng.random(len(positions.moves), np.float32), positions.offsets)
    results = rng.choice(np.float32([-1, 0, 1]), len(positions.states))
    found = loss(*network(encoded), encoded, Batch(positions, policies, results))

    logits, values = network(encoded)
    counts = np.diff(positions.offsets).tolist()
    rows = list(zip(logits.split(counts), torch.from_numpy(policies).split(counts), strict=True))
    cross_entropies = [torch.nn.functional.cross_entropy(*row) for row in rows]
    entropies = [torch.distributions.Categorical(logits=row).entropy() for row, _ in rows]
    torch.testing.assert_close(found.policy, torch.stack(cross_entropies).mean())
    torch.testing.assert_close(found.entropy, torch.stack(entropies).mean())
    torch.testing.assert_close(found.value, torch.nn.MSELoss()(values, torch.from_numpy(results)))


@both_heads
def test_declared_flops_match_pytorchs_count(positions, heads):
    network, encoding = build(heads)
    with FlopCounterMode(display=False) as counter:
        network(encoding.encode(positions))
    declared = NetworkSettings(heads=heads, depth=2).flops(encoding.shape)
    assert declared == pytest.approx(counter.get_total_flops() / len(positions.states), rel=0.001)
