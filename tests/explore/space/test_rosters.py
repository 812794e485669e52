"""A roster file: its mistakes, the ways to save it, and how a space comes to have it."""

import pickle

import pytest

import explore
from engines.games.draft import ROSTER_SCHEMA, load_characters
from explore import InputError
from explore.space.games import read_rows
from tests.helpers import command

SPACE = "game: draft\nbudget: 1s\nparameters:\n  roster: mine.yaml\n"
LINES = [f"  - {{name: Unit {n}, class: attacker, health: 50, attack: {n}}}" for n in range(15)]
CLEAN = "\n".join(["characters:", *LINES, ""])


def save(folder, text, encoding="utf-8"):
    (folder / "mine.yaml").write_bytes(text.encode(encoding))


def test_the_shipped_roster_passes_its_checks_and_reads_the_same_without_them():
    assert read_rows(ROSTER_SCHEMA.shipped, ROSTER_SCHEMA) == load_characters("standard")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("{name: A, class: wizard, health: 5}", "class: unknown value 'wizard'"),
        ("{name: unit-3, class: attacker, health: 5}", "'unit-3' is already taken on line 5"),
        ("{name: A, class: attacker, health: 5, attack: -1}", "attack: -1 is out of range"),
        ("{name: A, class: attacker, health: 5, defence: -0.1}", "defence: -0.1 is out of range"),
        ("{name: A, class: attacker, health: 0}", "health: 0 is out of range"),
        ("{name: A, class: attacker, health: 5, grade: 5}", "grade: 5 is out of range"),
        ("{name: A, class: attacker, health: 5, defense: 0.1}", "did you mean 'defence'"),
        ("{name: A, health: 5}", "class is missing"),
        ("{name: A, class: attacker, health: 5, heal: 3}", "heal does nothing for the class"),
        ("{name: A, class: supporter, health: 5, attack: 3}", "attack does nothing for the class"),
        ("{name: A, class: magician, health: 5, taunt: yes}", "taunt does nothing for the class"),
        ("Pikeman", "an entry must be 'key: value' pairs"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, tmp_path, entry, cause):
    save(tmp_path, f"{CLEAN}  - {entry}\n")
    with pytest.raises(InputError) as raised:
        load(SPACE)
    (line,) = str(raised.value).splitlines()
    assert "mine.yaml:17: " in line and cause in line


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace(LINES[0], ""), "mine.yaml:1: too few characters: 14"),
        ("characters:\n", "mine.yaml:1: too few characters: 0"),
        ("characters: {a: b}", "mine.yaml:1: characters must be a list"),
        ("", "mine.yaml:1: this is not a list of characters"),
        ("#" * 600_000, "larger than the limit"),
    ],
    ids=["short", "none", "mapping", "empty", "huge"],
)
def test_a_file_that_is_no_roster_is_refused(load, tmp_path, text, cause):
    save(tmp_path, text)
    with pytest.raises(InputError, match=cause):
        load(SPACE)


def test_every_command_exits_with_2_and_names_all_the_lines(tmp_path):
    save(tmp_path, CLEAN.replace("attack: 2", "attack: -2").replace("Unit 9", "Unit 8"))
    (tmp_path / "space.yaml").write_text(SPACE)
    for words in [
        ("run", "space.yaml"),
        ("match", "draft", "random", "random", "--set", "roster=mine.yaml"),
    ]:
        stderr = command(*words, cwd=tmp_path, status=2).stderr
        assert "mine.yaml:4: attack" in stderr and "mine.yaml:11: the name" in stderr
    assert not (tmp_path / "studies.db").exists()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN, "utf-16"),
        (CLEAN.replace("class: attacker", "Class: Attacker, area: single") + "# the end", "utf-8"),
        (CLEAN.replace("{", "").replace("}", "").replace(", ", "\n    "), "utf-8"),
        (CLEAN.replace("characters:\n", "").replace("  - ", "- "), "utf-8"),
    ],
)
def test_the_label_follows_the_characters_and_not_their_spelling(load, tmp_path, text, encoding):
    def label(*saved):
        save(tmp_path, *saved)
        return load(SPACE).grid.fixed["roster"]

    assert label(text, encoding) == label(CLEAN) != label(CLEAN.replace("attack: 3", "attack: 4"))


def test_one_roster_serves_training_and_evaluation_and_travels_with_a_job(load, tmp_path):
    save(tmp_path, CLEAN)
    elsewhere = "game: draft\nbudget: 1s\nevaluate: {rules: {roster: mine.yaml}}"
    for space in (load(SPACE), load(elsewhere)):
        job = pickle.loads(pickle.dumps(space.job(next(iter(space)))))
        for roster in (job.parameters["roster"], job.evaluation.rules["roster"]):
            assert roster.startswith("mine#") and roster.rows[14]["attack"] == 14
    both = load(SPACE, {"evaluate.rules.roster": "standard"})
    assert len(both.evaluation.rules["roster"].rows) == 45


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (
            {"roster_size": [15, 46]},
            "--set roster_size: roster_size: 46 is more than the roster's 45",
        ),
        ({"evaluate.rules.roster_size": 14}, "14 characters are too few"),
        ({"newcomers": 5}, "newcomers: a deck takes 5, but the roster has 0"),
        ({"roster": "nowhere.yaml"}, "nowhere.yaml: cannot be read"),
    ],
)
def test_rules_that_cannot_deal_a_deck_are_refused(load, overrides, cause):
    with pytest.raises(InputError, match=cause):
        load("game: draft\nbudget: 1s", overrides)


def test_a_match_refuses_them_too():
    with pytest.raises(InputError, match="newcomers: a deck takes 6"):
        explore.match("draft", "random", "random", rules={"roster_size": 40, "newcomers": 6})


def test_rosters_that_are_an_axis_need_one_to_be_tested_on(load, tmp_path):
    save(tmp_path, CLEAN)
    space = SPACE.replace("mine.yaml", "[mine.yaml, standard]")
    with pytest.raises(InputError, match=r"roster: it is an axis, .* evaluate\.rules\.roster"):
        load(space)
    assert load(space, {"evaluate.rules.roster": "standard"}).runs == 2
