"""The draft's encoding, and the two policy heads that read it."""

import numpy as np
import pytest
import torch

from engines.arena import sample_games
from engines.games.draft import DRAFT, FEATURES, SIDE_PLANES, load_characters
from engines.games.game import Positions
from engines.nets import NetworkSettings
from engines.nets.model import CPU, Device, untrained_model
from engines.players import random_player
from engines.stopwatch import no_progress
from engines.tables import identifier
from tests.engines.games.draft.oracles import roster
from tests.helpers import encode

CHARACTERS = load_characters("standard")
NAMES = [identifier(each["name"]) for each in CHARACTERS]
SETTINGS = NetworkSettings(depth=2, filters=12, head_width=16)
both_heads = pytest.mark.parametrize("head", ["relevance", "flat"])


def build(device=CPU, **values):
    """With no weight left at zero, as after training."""
    torch.manual_seed(0)
    model = untrained_model(DRAFT.encoding(values), SETTINGS, device)
    with torch.no_grad():
        for weights in model.network.parameters():
            weights += 0.1 * torch.randn_like(weights)
    return model


def some_positions(**rules):
    game = DRAFT.game(rules)
    return game.positions(sample_games(game, 36, 18, np.random.default_rng(0)).states)


def network_output(model, positions):
    return np.concatenate(model.evaluator(no_progress)(positions))


def copies(count):
    return roster([CHARACTERS[n % 45] | {"name": f"copy {n}"} for n in range(count)])


def test_a_position_is_described_by_features_from_the_movers_side():
    game, deck = DRAFT.game({}), " ".join(NAMES[:15])
    text = f"{deck} / {deck} / bastion@b1 herald@c3 slinger@b4"
    positions = game.positions(game.notation.parse_position(game, text)[None])
    encoded = encode(DRAFT.encoding({}), positions)
    mean_health = np.mean([each["health"] for each in CHARACTERS[:15]])

    def described(features):
        return {name: value for name, value in zip(FEATURES, features, strict=False) if value}

    herald = {"supporter": 1, "area square": 1, "grade": 1, "health": 75 / mean_health}
    assert described(encoded.planes[0, 2, 2]) == pytest.approx(herald | {"boost": 1, "guard": 0.3})
    theirs = encoded.planes[0, 1, :, SIDE_PLANES : 2 * SIDE_PLANES]
    assert described(theirs[0])["taunt"] == described(theirs[3])["target skip"] == 1
    first, second, last = theirs[:, -3:].T.tolist()
    assert (first, second, last) == ([1, 0, 0, 0, 0, 0], [0, 1, 1, 1, 0, 0], [0, 0, 0, 1, 1, 1])
    assert len(encoded.pieces) == 14 and len(encoded.rows) == 14 * 17
    move = positions.moves.tolist().index(
        game.notation.parse_move(game, positions.states[0], "poacher@a5")
    )
    assert encoded.cells[move] == 4
    assert described(encoded.pieces[encoded.move_pieces[move]])["target back"] == 1


def test_the_battle_planes_add_up_to_the_lead_that_a_graded_result_is_worth():
    game, rng = DRAFT.game({"rounds": 2, "lead_value": 0.3}), np.random.default_rng(0)
    choose, states = random_player(game, rng), game.start(20, rng)
    for _ in range(18):
        states = game.play(states, choose(states))
    ended = Positions(states, np.zeros(20, np.int64), np.arange(21))  # an encoding needs some move
    plain, planes = (
        encode(DRAFT.encoding({"rounds": 2, "battle": battle}), ended).planes
        for battle in (False, True)
    )
    assert np.array_equal(planes[..., :-3], plain)
    own, theirs, lead = np.moveaxis(planes[..., -3:], -1, 0)
    np.testing.assert_allclose(3 * lead.mean((1, 2)), (own - theirs).sum((1, 2)), atol=1e-5)
    outcomes = game.status(states)[1]
    np.testing.assert_allclose(outcomes, np.tanh(0.9 * lead[:, 0, 0]), atol=0.003)
    assert np.array_equal(np.sign(outcomes), DRAFT.game({"rounds": 2}).status(states)[1])


def test_each_move_has_a_piece_of_its_own_position_and_a_logit_of_its_own():
    positions = some_positions()
    encoded = encode(DRAFT.encoding({}), positions)
    assert np.array_equal(encoded.piece_rows[encoded.move_pieces], encoded.rows)
    assert np.array_equal(np.bincount(encoded.rows), np.diff(positions.offsets))
    assert len(set(zip(encoded.move_pieces, encoded.cells, strict=True))) == len(positions.moves)


@both_heads
def test_the_compiled_heads_agree_with_the_ones_that_train(head):
    network = (model := build(head=head, roster_size=30)).network.eval()
    encoded = encode(model.encoding, some_positions())
    with torch.no_grad():
        compiled, _ = network(encoded)
    logits, _ = network(encoded)
    assert logits.requires_grad and logits.std() > 0.05
    np.testing.assert_allclose(compiled, logits.detach(), atol=1e-5)


@both_heads
def test_mixed_precision_gives_nearly_the_same(head):
    positions, mixed = (
        some_positions(),
        Device(CPU.torch_device, mixed_precision=True, games_at_once=8),
    )
    exact, rough = (network_output(build(device, head=head), positions) for device in (CPU, mixed))
    np.testing.assert_allclose(rough, exact, atol=0.03)


def test_only_the_flat_head_grows_with_the_roster():
    def count(head, size):
        return sum(
            each.numel() for each in build(head=head, roster=copies(size)).network.parameters()
        )

    assert count("relevance", 15) == count("relevance", 150) == count("relevance", 1500)
    assert count("flat", 1500) - count("flat", 15) == 1485 * 18 * (SETTINGS.filters + 1)
    for head in ("relevance", "flat"):
        declared = SETTINGS.size(DRAFT.shape({"head": head, "roster": copies(150)})).weights
        assert declared == pytest.approx(count(head, 150), rel=0.1)


def test_the_relevance_head_knows_a_character_by_its_features_and_the_flat_one_by_its_name():
    ours, renamed = some_positions(), some_positions(roster=copies(45))
    relevance, flat = build(head="relevance"), build(head="flat")
    assert np.array_equal(network_output(relevance, ours), network_output(relevance, renamed))
    assert not np.allclose(network_output(flat, ours), network_output(flat, renamed), atol=1e-3)
    overflows = [flat.network.overflows(encode(flat.encoding, each)) for each in (ours, renamed)]
    assert overflows == [0, len(renamed.moves)]


def test_a_roster_may_use_any_scale():
    tenfold = [
        c | {name: 10 * c[name] for name in ("health", "attack", "heal")} for c in CHARACTERS
    ]
    ours, scaled = (
        network_output(build(), some_positions(**r)) for r in ({}, {"roster": roster(tenfold)})
    )
    np.testing.assert_allclose(scaled, ours, atol=1e-6)


@both_heads
@pytest.mark.parametrize("characters", [CHARACTERS, CHARACTERS[::-1], CHARACTERS[10:]])
def test_weights_play_the_same_after_the_roster_has_changed(head, characters):
    old, new = build(head=head, roster_size=30), build(head=head, roster=roster(characters))
    new.load(old.weights())
    positions = some_positions(roster=roster(characters))
    assert np.array_equal(network_output(new, positions), network_output(old, positions))


def test_the_feature_that_a_head_was_built_to_weigh_is_the_one_that_it_reports():
    model, positions, attack = build(), some_positions(), FEATURES.index("attack")
    head = model.network.policy
    with torch.no_grad():
        for weights in head.parameters():
            weights.zero_()
        head.hidden.weight[0, attack], head.hidden.bias[0] = 2, 10
        head.film.weight[SETTINGS.filters, 0] = head.logit.weight[0, 0] = 1  # through the first β
    with torch.inference_mode():  # as when a checkpoint falls in the middle of a search
        found = {(r.kind, r.name): r.total / r.times for r in model.readings(positions)}
    spread = encode(model.encoding, positions).pieces[:, attack].std()
    expected = {("feature_effect", "attack"): 2 * spread, ("feature_weight", "attack"): 0.5}
    assert {key: value for key, value in found.items() if value} == pytest.approx(
        expected, rel=1e-4
    )
    assert build(head="flat").readings(positions) == []
