import shutil

import pytest

from explore import InputError, export, match


def test_a_match_follows_its_seed_and_its_rules():
    def play(seed, **rules):
        return match("hive", "random", "random", games=200, seed=seed, rules=rules)

    short = {"max_plies": 29, "at_limit": "Queen Pressure"}
    assert play(1, **short) == play(1, **short) != play(2, **short)
    assert play(1, **short)["draws"] < 100 < 180 < play(1, max_plies=29)["draws"]


def test_weights_are_found_after_they_move_and_refused_if_damaged(swept_copy):
    db = swept_copy / "studies.db"

    def play(**options):
        return match("hive", "trial:0", "trial:0@0", games=6, db=db, **options)

    before, moved = play(), shutil.move(swept_copy / "out", swept_copy / "moved")
    with pytest.raises(InputError, match="weights are missing"):
        play()
    assert play(out=moved) == before
    shutil.move(moved, swept_copy / "out")
    (swept_copy / export("checkpoints", db=db).weights[0]).write_bytes(b"damaged")
    with pytest.raises(InputError, match="cannot load these weights"):
        play()


@pytest.mark.parametrize(
    ("agent", "message"), [("trial:9", "has no trial 9"), ("trial:0@7", "it has 0, 1, 2")]
)
def test_an_absent_checkpoint_is_named(swept, agent, message):
    with pytest.raises(InputError, match=message):
        match("hive", agent, "random", db=swept.db)
