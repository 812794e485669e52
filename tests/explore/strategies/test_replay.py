import json

import pytest

from explore import InputError, export, import_csv, replay
from tests.helpers import command

HEADER = "size,kind,repeat,wins,games,node_hours\n"


def imported(folder, text):
    (folder / "runs.csv").write_text(text)
    import_csv(folder / "runs.csv", db=(db := folder / "imported.db"))
    return db


@pytest.fixture
def finals(tmp_path):
    """Sixteen runs with no earlier checkpoints. The best design's seeds disagree."""
    rows = (
        f"{size},{kind},{repeat},{10 * size + 20 * (kind == 'b') + 30 * repeat},100,2\n"
        for size in (1, 2, 3, 4)
        for kind in "ab"
        for repeat in (0, 1)
    )
    return imported(tmp_path, HEADER + "".join(rows))


def test_the_command_gives_a_row_a_seed_and_writes_nothing(swept):
    before, flags = swept.db.read_bytes(), ["--strategy", "halving", "--spend", "80%", "--seeds", 3]
    rows = json.loads(command("replay", *flags, "--json", cwd=swept.folder).stdout)
    assert rows == replay("halving", spend=0.8, seeds=3, db=swept.db)
    assert [row["seed"] for row in rows] == [0, 1, 2]
    assert all(row["pick"]["depth"] in (1, 2) and 0 < row["spent"] <= 0.8 for row in rows)
    assert "In 3 replays" in command("replay", *flags, cwd=swept.folder).stdout
    assert swept.db.read_bytes() == before


def test_an_exported_study_replays_as_the_original_does(swept, tmp_path):
    db = imported(tmp_path, command("export", "checkpoints", cwd=swept.folder).stdout)
    ours, theirs = (replay("thrifty", spend=0.8, seeds=3, db=each) for each in (swept.db, db))
    for own, other in zip(ours, theirs, strict=True):
        assert own["spent"] == pytest.approx(other["spent"])
        assert all(own["pick"][axis] == other["pick"][axis] for axis in ("board", "depth"))


def test_the_whole_grid_is_judged_by_its_picks_own_result(swept):
    (row,), trials = replay("grid", spend=1, seeds=1, db=swept.db), export("trials", db=swept.db)
    rates = trials.set_index(["board", "depth"]).win_rate
    picked = rates[row["pick"]["board"], row["pick"]["depth"]]
    expected = picked, rates.max() - picked, 1
    assert (row["strength"], row["regret"], row["spent"]) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["random", "tpe", "nsga2", "halving", "thrifty"])
def test_final_results_alone_can_be_replayed(finals, name):
    (row,) = replay(name, spend=0.5, seeds=1, db=finals)
    assert row["complete"] == row["started"] == pytest.approx(16 * row["spent"])
    assert row["regret"] <= 0.3


def test_a_held_out_seed_judges_alone(finals):
    rows = replay("grid", spend=1, seeds=20, hold_out=True, db=finals)
    assert {row["started"] for row in rows} == {8}
    for row in rows:  # the winner was seen at its lucky seed, so the other one judges it
        usual = (10 * row["pick"]["size"] + 20 * (row["pick"]["kind"] == "b")) / 100
        assert round(row["strength"] - usual, 9) in (0, 0.3)
    assert sum(row["strength"] for row in rows) / 20 < 0.7  # the best design's mean is 0.75


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategy": "thrift"}, "did you mean 'thrifty'"),
        ({"spend": 15}, "write a rate like"),
        ({"spend": 0.05}, "too little for one trial; use 6.3% or more"),
        ({"seeds": 0}, "--seeds: 0 is too few"),
        ({"seeds": 10**9}, "the limit is 10,000"),
    ],
)
def test_bad_options_are_named(finals, options, message):
    with pytest.raises(InputError, match=message):
        replay(**options, db=finals)


@pytest.mark.parametrize("name", ["grid", "random", "halving", "thrifty"])
def test_the_least_spend_that_is_suggested_gives_a_pick(finals, name):
    assert replay(name, spend="6.3%", seeds=1, db=finals)[0]["complete"] == 1


def test_a_study_must_have_what_is_asked_of_it(swept, tmp_path):
    with pytest.raises(InputError, match="two finished seeds"):
        replay(hold_out=True, db=swept.db)
    with pytest.raises(InputError, match="every checkpoint's cost"):
        replay(db=imported(tmp_path, "size,wins,games\n1,5,10\n2,6,10\n"))
