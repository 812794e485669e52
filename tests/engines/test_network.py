import copy

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from engines import ragged
from engines.alphazero.replay import TrainingBatch
from engines.alphazero.trainer import compute_losses
from engines.games.hive import HIVE
from engines.nets import NetworkSettings, networks
from engines.nets.model import CPU, GPU, Device, training_device, untrained_model
from engines.settings import settings_from
from engines.stopwatch import no_progress
from tests.helpers import encode, needs_gpu, random_game

DESIGNS = {
    "dense": {"heads": "dense", "board": "original"},
    "convolutional": {"board": "original"},
    "residual": {"residual": True, "depth": 4},
    "cells": {"board": "cells", "residual": True},
}
every_design = pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
GAME = HIVE.game({})


@pytest.fixture(scope="module")
def positions():
    return GAME.positions(random_game(GAME, 0, 40))


@pytest.fixture(scope="module")
def batch(positions):
    rng = np.random.default_rng(0)
    policies = ragged.normalised(rng.random(len(positions.moves), np.float32), positions.offsets)
    return TrainingBatch(
        positions, policies, rng.choice(np.float32([-1, 0, 1]), len(positions.states))
    )


def build(design, device=CPU):
    torch.manual_seed(0)
    return untrained_model(
        HIVE.encoding(design), settings_from(NetworkSettings, {"depth": 2} | design), device
    )


def gradients(model, batch):
    encoded = encode(model.encoding, batch.positions)
    with model.device.autocast():
        outputs = model.network(encoded)
    losses = compute_losses(*outputs, encoded, batch)
    found = torch.autograd.grad(losses.policy + losses.value, list(model.network.parameters()))
    return torch.cat([gradient.flatten() for gradient in found])


@every_design
def test_the_evaluator_gives_what_the_network_does(positions, design):
    model, work = build(design | {"dropout": 0.5, "inference": "pytorch"}), []
    network, encoded = model.network, encode(model.encoding, positions)
    network(encoded)  # moves the batch norms' statistics, so that folding them matters
    before = model.weights()
    priors, values = model.evaluator(work.append)(positions)
    assert network.training and model.weights() == before
    with torch.no_grad():
        logits, expected_values = network.eval()(encoded)
    rows = torch.split(logits, np.diff(positions.offsets).tolist())
    np.testing.assert_allclose(priors, torch.cat([row.softmax(0) for row in rows]), atol=1e-6)
    np.testing.assert_allclose(values, expected_values, atol=1e-6)
    assert work == [0] * len(network.trunk) + [len(positions.states)]  # each layer, then the batch


def test_a_convolutional_policy_is_a_full_convolution_read_at_the_moves(positions):
    model = build({"action_encoding": "tile_relative", "residual": True, "depth": 4})
    encoded, policy = encode(model.encoding, positions), model.network.heads.policy
    stem, first, second, last = model.network.trunk
    features = stem(torch.from_numpy(encoded.planes).permute(0, 3, 1, 2)).relu()
    features = (features + second(first(features).relu())).relu()
    features = (features + last(features)).relu()
    full = torch.conv2d(features, policy.weight[:, :, None, None], policy.bias).flatten(2)
    expected = full[encoded.rows, encoded.action_planes, encoded.cells]
    torch.testing.assert_close(model.network(encoded)[0], expected)


def test_sums_over_cells_have_the_gradient_that_pytorch_finds(monkeypatch, batch):
    model = build(DESIGNS["cells"] | {"depth": 3})
    ours = gradients(model, batch)

    def plain_sums(table, groups, _):
        owners = torch.repeat_interleave(groups.offsets.diff())
        empty = table.new_zeros(len(groups.offsets) - 1, table.shape[1])
        return empty.index_add(0, owners, table[groups.members])

    monkeypatch.setattr(networks, "_group_sums", plain_sums)
    torch.testing.assert_close(ours, gradients(model, batch))


@pytest.mark.parametrize("symmetry", range(1, 12))
def test_cells_are_scored_alike_in_every_symmetry(positions, symmetry):
    evaluate = build(DESIGNS["cells"]).evaluator(no_progress)
    mapped = GAME.transform(positions, np.full(len(positions.states), symmetry))
    for plain, turned in zip(evaluate(positions), evaluate(mapped), strict=True):
        assert np.ptp(plain) > 0.01
        np.testing.assert_allclose(plain, turned, atol=1e-6)


@every_design
def test_the_loss_is_squared_error_and_cross_entropy(batch, design):
    model, (positions, policies, results) = build(design), batch
    encoded = encode(model.encoding, positions)
    logits, values = model.network(encoded)
    found = compute_losses(logits, values, encoded, batch)

    counts = np.diff(positions.offsets).tolist()
    rows = list(zip(logits.split(counts), torch.from_numpy(policies).split(counts), strict=True))
    cross_entropies = [torch.nn.functional.cross_entropy(*row) for row in rows]
    entropies = [torch.distributions.Categorical(logits=row).entropy() for row, _ in rows]
    torch.testing.assert_close(found.policy, torch.stack(cross_entropies).mean())
    torch.testing.assert_close(found.entropy, torch.stack(entropies).mean())
    torch.testing.assert_close(found.value, torch.nn.MSELoss()(values, torch.from_numpy(results)))


@every_design
def test_declared_flops_match_pytorchs_count(positions, design):
    model = build(design)
    encoded, shape = encode(model.encoding, positions), model.encoding.shape
    mapping = {torch.ops.aten.addmm_: lambda _, left, right, **__: 2 * np.prod(left) * right[1]}
    with FlopCounterMode(display=False, custom_mapping=mapping) as counter:
        model.network(encoded)
    if design.get("board") == "cells":
        shape = shape._replace(typical_cells=len(encoded.features) / len(positions.states))
    declared = settings_from(NetworkSettings, {"depth": 2} | design).size(shape).flops
    assert declared == pytest.approx(counter.get_total_flops() / len(positions.states), rel=0.002)


# A GPU's path, as far as it can be run without one. The last two tests need one.


def assert_close_to_the_cpu(device, design, batch):
    exact, other = build(design), build(design | {"inference": "pytorch"}, device)
    found, expected = (model.evaluator(no_progress)(batch.positions) for model in (other, exact))
    for part, expected_part in zip(found, expected, strict=True):
        assert part.dtype == np.float32
        np.testing.assert_allclose(part, expected_part, atol=0.02)
    assert not (device.mixed_precision and np.array_equal(found[1], expected[1]))
    assert torch.cosine_similarity(gradients(other, batch).cpu(), gradients(exact, batch), 0) > 0.98
    exact.load(copy.deepcopy(other).weights())


@every_design
def test_mixed_precision_stays_close_to_full(batch, design):
    assert_close_to_the_cpu(Device(CPU.torch_device, True, 1), design, batch)


@every_design
def test_every_tensor_follows_the_network_to_its_device(batch, design):
    """PyTorch's meta device computes shapes only, and refuses most operands from the CPU."""
    assert gradients(build(design, Device(torch.device("meta"), False, 1)), batch).is_meta


def test_with_no_gpu_auto_is_the_cpu_and_cuda_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert training_device("auto") == CPU
    with pytest.raises(RuntimeError, match="no GPU"):
        training_device("cuda")


@needs_gpu
@every_design
def test_a_gpu_agrees_with_the_cpu(batch, design):
    assert_close_to_the_cpu(training_device("auto"), design, batch)


@needs_gpu
@every_design
def test_only_a_large_network_has_bfloat16_on_a_gpu(batch, design):
    small, large = (build(design | {"filters": n}, GPU).device for n in (32, 256))
    assert not small.mixed_precision
    assert large.mixed_precision == torch.cuda.is_bf16_supported(including_emulation=False)
    assert_close_to_the_cpu(large, design, batch)
