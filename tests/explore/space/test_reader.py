import itertools
import json
import zlib
from pathlib import Path

import pytest

from engines.jobs import Budget
from explore import InputError, load_space, plan
from explore.shipped import SPACES, shipped_files
from explore.space.reader import parse_space
from tests.helpers import HIVE_SPACE, ROOT

CLEAN = """\
game: hive  # a naïve sweep
parameters:
  board: {choices: [original, binary_planes]}
  symmetry: [false, true]
  learning_rate: 0.0001
  filters: 16
budget: {time: 90s}
"""
HEAD = "game: hive\nbudget: 1s\n"
BOM = "\ufeff"
# The runs of each, and a checksum of the first keys and seeds, on which stored studies rely.
SHIPPED_RUNS = {
    "checkers-fast": (3, 1819780129),
    "checkers-rollouts": (18, 3803973144),
    "checkers-strong": (3, 1819780129),
    "checkers": (32, 2325605660),
    "draft-heads": (8, 28096120),
    "draft-strong": (8, 28096120),
    "draft-update": (24, 3858185801),
    "draft": (48, 1249814838),
    "hive-evening": (3240, 1402697853),
    "hive-fast": (5, 1516945013),
    "hive-modern": (128, 3414862516),
    "hive-paper": (3240, 1402697853),
    "hive-strong": (3, 1819780129),
    "hive": (240, 1039523798),
    "minichess-fast": (3, 1819780129),
    "minichess-poster": (1, 2571141102),
    "minichess-strong": (3, 1819780129),
    "minichess": (64, 875036183),
    "voronoi-calibrate": (75, 1246621060),
    "voronoi": (52, 1184592819),
}


def meaning(space):
    return space.fingerprint(), space.axes, space.runs


def mistakes(load, text, overrides=None):
    with pytest.raises(InputError) as caught:
        load(text, overrides)
    return [line.partition("space.yaml:")[2] or line for line in str(caught.value).splitlines()]


def test_a_clean_file_has_its_values(load):
    space = load(CLEAN)
    assert space.axes == {"board": ["original", "binary_planes"], "symmetry": [False, True]}
    assert (space.name, space.runs, space.budget) == ("space", 4, Budget(seconds=90))
    assert space.grid.fixed["learning_rate"] == 1e-4
    assert space.grid.fixed["depth"] == 4


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), (BOM, "utf-8"), (BOM, "utf-16-le"), (BOM, "utf-16-be")],
    ids=["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be"],
)
def test_a_file_reads_the_same_however_it_was_saved(load, mark, encoding, newline):
    space = load((mark + CLEAN.replace("\n", newline)).encode(encoding))
    assert (meaning(space), space.text) == (meaning(load(CLEAN)), CLEAN)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_another_encoding_is_refused_with_the_fix(load, encoding, newline):
    (mistake,) = mistakes(load, f"\n{CLEAN}".replace("\n", newline).encode(encoding))
    assert mistake.endswith("save it as UTF-8")
    if encoding == "cp1252":
        assert mistake.startswith("2: this is not a text file in UTF-8")


def test_curly_quotes_and_dashes_inside_a_value_are_kept(load, tmp_path):
    name = "Bob\u2019s run"
    assert load(f"{HEAD}name: '{name}'").name == load(f"{HEAD}name: {name}").name == name
    quoted = "\u201cbig\u201d\u00a0run"
    assert load(f'{HEAD}name: "{quoted}"').name == quoted

    path = "runs\u20132024/Bob\u2019s.py"
    (tmp_path / path).parent.mkdir()
    (tmp_path / path).write_bytes((ROOT / "examples" / "connect_four" / "game.py").read_bytes())
    assert list(load(f"game: {path}\nbudget: 1s").tables) == [path]
    for command in (f"python {path}", f"[python, {path}]"):
        space = load(f"agent: command\nbudget: 1s\ncommand: {command}")
        assert space.program.words == ("python", path)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("parameters: {board: \u201cbinary-planes\u201d}", "left double quotation mark"),
        ("name: \u2018my run\u2019", "left single quotation mark"),
        ("name: \u201crun: two\u201d", "left double quotation mark"),
        ("constraints: [board == \u2018hybrid\u2019]", "left single quotation mark"),
        ("constraints: [depth \u2013 1 > 0]", "en dash"),
        ("\u00a0\u00a0seed: 3", "no-break space"),
        ("seed:\u00a03", "no-break space"),
        ("seed:\u00a03\n\n# a comment\nrepeats: 2", "no-break space"),
        ("name: x\u00a0# a comment", "no-break space"),
        ("name: a\u200bb", "zero width space"),
        ("command: train \u2013lr 3\nagent: command", "en dash"),
        ("command: [train, \u2013lr]\nagent: command", "en dash"),
        ("command: train --tag=\u201ca b\u201d\nagent: command", "left double quotation mark"),
    ],
)
def test_typeset_punctuation_is_refused_and_never_misread(load, line, cause):
    mistake, *_ = mistakes(load, f"{HEAD}{line}\n")
    assert mistake.startswith("3: ")
    assert cause in mistake and "type a plain one" in mistake


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("0.0001", "1e-4"),
        ("0.0001", "1E\u221204"),
        ("0.0001", "'.0001'"),
        ("[false, true]", "[no, yes]"),
        ("[false, true]", "[Off, ON]"),
        ("binary_planes", "Binary Planes"),
        ("binary_planes", '"binary-planes"'),
        ("learning_rate", "Learning Rate"),
        ("90s", "90 s"),
        ("90s", "1.5min"),
        ("90s", "1m 30s"),
        ("90s", "90"),
        ("90s", "90 Seconds, iterations: null"),
        ("{time: 90s}", "90s"),
        ("16", "16.0\t"),
        ("16", "16 #\ta tab in a comment"),
        ("filters: 16", "<<: {filters: 16}"),
        ("game: hive", "---\ngame: Hive"),
        ("90s}\n", "90s}\nconstraints:\nevaluate:\n---\n"),
    ],
)
def test_a_file_reads_the_same_however_it_was_typed(load, clean, typed):
    assert meaning(load(CLEAN.replace(clean, typed))) == meaning(load(CLEAN))


def test_all_mistakes_are_named_at_once_with_line_and_fix(load):
    text = """\
game: hive
paramters: {}
parameters:
  board: [original, hybird]
  depth: []
  filters: 8
  filters: 16
\tepochs: 2.5
budget: {time: -10s}
window: 9
"""
    assert mistakes(load, text) == [
        "2: unknown key 'paramters' in the file; did you mean 'parameters'?",
        "4: board: unknown value 'hybird'; did you mean 'hybrid'?",
        "5: depth: the axis is empty; list its values, like [4]",
        "7: 'filters' is already set on line 6; keep only one",
        "8: a tab is not allowed here; use spaces",
        "8: epochs: 2.5 is not a whole number; try 2",
        "9: budget: '-10s' must be a positive amount, like 90s, 1.5min or 2h",
        "10: unknown key 'window' in the file; it belongs under 'parameters'",
    ]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ("depth: 0", "out of range; use 1 to 256"),
        ("depth:", "the value is missing"),
        ("depth: 4, 6", "several values as a list"),
        ("depth: [4, 4]", "listed twice"),
        ("depth: [[4]]", "expected a single value"),
        ("depth: true", "not a number; use 1 to 256"),
        ("depth: 0.4", "out of range; use 1 to 256"),
        ("symmetry: maybe", "write true or false"),
        ("episodes: [1,000]", "write 1000 for 1,000"),
        ("dropout: 0,3", "decimals with a point"),
        ("c_puct: .nan", "not a number"),
        ("learning_rate: 1e999", "not a number"),
        ("depth: {low:1, high: 4, step: 1}", "a colon and a space"),
        ("depth: {low: 1, high: 4}", "either 'points' or 'step'"),
        ("depth: {low: 4, high: 1, step: 1}", "swap them"),
        ("depth: {low: 1, high: 2, points: 5}", "only 2 distinct values"),
        ("depth: {low: 1, high: 2, points: 1}", "one point cannot span"),
        ("depth: {choices: [1], low: 1}", "does not go with 'choices'"),
        ("dropout: {low: 0, high: 0.5, points: 3, log: true}", "a low above 0"),
        ("dropout: {low: 0, high: 0.5, step: 1e-9}", "limit of 10,000 values"),
        ("board: {low: simple, high: hybrid}", "only numbers have ranges"),
        ("depth: {choices: [1], when: {serch: puct}}", "did you mean 'search'"),
        ("depth: {choices: [1], when: {depth: 1}}", "in a circle"),
        ("games: 10", "it belongs under 'evaluate'"),
    ],
)
def test_a_bad_parameter_is_explained(load, parameters, message):
    (mistake,) = mistakes(load, f"{HEAD}parameters:\n  {parameters}\n")
    assert mistake.startswith("4: ")
    assert message in mistake


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a space file"),
        ("- a list", "not a space file"),
        (b"\x89PNG\r\n\x1a\n\x00\x81", "not a text file"),
        ("game: hive\x00", "control character"),
        ("budget: 1s", "the game is missing"),
        ("game: hive", "the budget is missing"),
        ("agent: command\ncommand: x\nbudget: {reference_time: 5s}", "reference_time"),
        ("game: hive\nbudget: 1:30", "is not a time"),
        ("game: hive\nbudget: {time: 0}", "positive amount"),
        ("game: hive\nbudget: {iterations: -1}", "out of range"),
        ("game: hive\nbudget: {time: 1,5min}", "a comma separates"),
        (HEAD + "parameters: {depth: [4, 6}", "not valid YAML"),
        (HEAD + "parameters: *lost", "no complete anchor"),
        (HEAD + "parameters: &me {depth: *me}", "no complete anchor"),
        (HEAD + "---\n" + HEAD, "a second document"),
        (HEAD + "evaluate: {opponents: []}", "the list is empty"),
        (HEAD + "evaluate: {opponents: [trial:7]}", "a trial cannot be"),
        (HEAD + "objective: {opponent: utc}", "unknown agent 'utc'"),
        (HEAD + "evaluate: {max_plies: 29}", "'evaluate.rules'"),
        (HEAD + "constraints: [depth > 9]", "no configuration meets"),
        (HEAD + "constraints: [dept > 1]", "did you mean 'depth'"),
        (HEAD + "constraints: [depth * 2]", "not a condition"),
        (HEAD + "constraints: [board == hybrid]", "in quotes"),
        (HEAD + "constraints: [board == 'hybird']", "did you mean 'hybrid'"),
        (HEAD + "constraints: [board * 2 > 1]", "treats as a number"),
        (HEAD + "constraints: [(depth + 1).real > 1]", "not plain arithmetic"),
        (HEAD + "constraints: [abs(depth) > 1]", "not plain arithmetic"),
        pytest.param(HEAD + "#" * 200_000, "limit of 128 KiB", id="size"),
        pytest.param(HEAD + "x: " + "[" * 50_000, "limit of 20 levels", id="depth"),
        pytest.param(HEAD + "seed: " + "1" * 100_000 + "x", "limit of 500 characters", id="length"),
        pytest.param(HEAD + "x: [&a 1" + ", *a" * 101 + "]", "limit of 100 aliases", id="aliases"),
        pytest.param(
            HEAD
            + "a0: &a0 [1]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)),
            "limit of 50,000 values",
            id="expansion",
        ),
    ],
)
def test_a_bad_file_is_explained(load, text, message):
    (mistake,) = mistakes(load, text)
    assert message in mistake


def test_a_name_may_hold_emoji_and_either_form_of_an_accent(load):
    emoji = "\U0001f469\u200d\U0001f52c"
    assert load(f"{HEAD}name: cafe\u0301 {emoji}").name == f"caf\u00e9 {emoji}"


def test_a_parameter_of_a_command_may_share_its_name_with_a_key_of_a_range(load):
    parameters = "{step: [a, b], copy: 1, size: {low: 1, high: 3, step: 2}}"
    command = "train {step} {copy} {size}"
    space = load(f"agent: command\nbudget: 1s\ncommand: {command}\nparameters: {parameters}")
    assert space.axes == {"step": ["a", "b"], "size": [1, 3]}


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.yaml: cannot be read"):
        load_space(tmp_path / "absent.yaml")


@pytest.mark.parametrize(
    ("axis", "values"),
    [
        ("learning_rate: {low: 1e-4, high: 1e-2, log: yes, points: 3}", [1e-4, 1e-3, 1e-2]),
        ("dropout: {low: 0, high: 0.3, step: 0.1}", [0, 0.1, 0.2, 0.3]),
        ("depth: {low: 2, high: 7, step: 2}", [2, 4, 6]),
        ("filters: {low: 8, high: 64, points: 4, log: true}", [8, 16, 32, 64]),
    ],
)
def test_ranges_give_round_values(load, axis, values):
    assert list(load(f"{HEAD}parameters:\n  {axis}").axes.values()) == [values]


def test_overrides_replace_parameters_and_dotted_keys(load):
    overrides = {"board": "Hybrid", "depth": [2, 3], "evaluate.rules.max_plies": 29, "repeats": "3"}
    space = load(CLEAN, overrides | {"budget.iterations": 5})
    assert space.axes == {"symmetry": [False, True], "depth": [2, 3]}
    assert (space.grid.fixed["board"], space.evaluation.rules["max_plies"]) == ("hybrid", 29)
    assert (space.runs, space.budget) == (12, Budget(90, 5))
    assert load(HEAD, {"budget.iterations": 5}).budget == Budget(1, 5)
    assert mistakes(load, CLEAN, {"evaluate.gams": 1}) == [
        "--set evaluate.gams: unknown key 'gams' in evaluate; did you mean 'games'?"
    ]


def test_a_setting_newer_than_a_study_counts_as_its_default(load):
    older = load(CLEAN).fingerprint()
    del older["parameters.epochs"], older["evaluate.c_puct"]
    assert load(CLEAN).differences(older) == []
    assert load(CLEAN, {"epochs": 2}).differences(older) == [("parameters.epochs", 1, 2)]


def test_a_runs_seed_depends_only_on_the_run_and_the_studys_seed(load):
    def seeds(overrides):
        space = load(CLEAN, overrides)
        return {run.key: space.job(run).seed for run in space}

    small, large = (
        seeds({}),
        seeds({"repeats": 2, "board": ["hybrid", "binary_planes", "original"]}),
    )
    assert small.items() <= large.items()
    assert len(set(large.values())) == 12
    assert not set(small.values()) & set(seeds({"seed": 1}).values())


def test_the_shipped_space_crosses_the_60_designs_with_two_hyperparameters():
    axes = load_space(HIVE_SPACE).axes
    published = [len(axes.pop(name)) for name in ("action_encoding", "board", "depth", "symmetry")]
    assert published == [2, 5, 3, 2]
    assert len(axes) >= 2


@pytest.mark.parametrize(("name", "runs"), SHIPPED_RUNS.items())
def test_a_shipped_space_keeps_its_runs_and_their_seeds(name, runs):
    space = load_space(name)
    seeds = [
        (json.dumps(run, sort_keys=True), space.job(run).seed)
        for run in itertools.islice(space, 10)
    ]
    assert (space.runs, zlib.crc32(repr(seeds).encode())) == runs


@pytest.mark.parametrize("name", shipped_files(SPACES))
def test_a_shipped_space_is_planned_with_all_its_runs_and_their_budgets(name, tmp_path):
    space = load_space(name)
    planned = plan(space, db=tmp_path / "none.db", workers=2)
    assert (planned["study"], planned["runs"]) == (name, SHIPPED_RUNS[name][0])
    estimate = planned["estimate"]
    trial_seconds = estimate["trial_train_seconds"] + estimate["trial_evaluation_seconds"]
    assert estimate["wall_seconds"] >= 0.99 * space.runs * trial_seconds / 2 > 0
    if space.budget.fills_time and space.agent == "alphazero":
        assert estimate["trial_train_seconds"] == pytest.approx(space.budget.seconds)


@pytest.mark.parametrize(
    ("lines", "opponents", "objective"),
    [
        ("", ("random",), "random"),
        ("evaluate: {opponents: [minimax, Random]}", ("random", "minimax:depth=2"), "random"),
        ("evaluate: {opponents: 'UCT: simulations=5'}", ("random", "uct:simulations=5"), "random"),
        (
            "evaluate: {opponents: [uct:simulations=5, exploration=1, minimax]}",
            ("random", "uct:simulations=5,exploration=1.0", "minimax:depth=2"),
            "random",
        ),
        (
            "objective: {opponent: minimax:depth=3}",
            ("random", "minimax:depth=3"),
            "minimax:depth=3",
        ),
    ],
)
def test_random_and_the_objectives_opponent_are_always_played(load, lines, opponents, objective):
    space = load(HEAD + lines)
    assert (space.evaluation.opponents, space.objective.opponent) == (opponents, objective)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_game_that_python_cannot_decode_is_refused_with_the_fix(load, tmp_path, encoding):
    (tmp_path / "mine.py").write_bytes("\n\n# café\n".encode(encoding))
    (mistake,) = mistakes(load, "game: mine.py\nbudget: 1s")
    assert "mine.py: Python cannot decode" in mistake and mistake.endswith("save it as UTF-8")


@pytest.mark.parametrize(
    ("game", "parameters", "cause"),
    [
        ("checkers", "symmetry: [false, true]", "in this game"),
        ("draft", "heads: [dense, convolutional]", "in this game"),
        ("hive", "c_puct: [1, 2], search: gumbel", "with search=gumbel"),
        ("hive", "value_scale: [1, 2]", "with search=puct"),
        ("hive", "window: [7, 9], board: cells", "with board=cells"),
        ("hive", "grade: [0.1, 0.2], at_limit: [draw]", "with at_limit=draw"),
        ("voronoi", "gate_games: [2, 4]", "with gate_threshold=0"),
        (
            "hive",
            "search: [puct, gumbel], c_puct: {choices: [1, 2], when: {search: gumbel}}",
            "with search=gumbel",
        ),
    ],
)
def test_an_axis_that_can_change_nothing_is_refused(load, game, parameters, cause):
    with pytest.raises(InputError, match=f"it changes nothing {cause}"):
        load(f"game: {game}\nbudget: 1s\nparameters: {{{parameters}}}")


def test_an_axis_that_some_design_reads_is_kept_and_a_stored_study_opens_with_any(load):
    text = "game: checkers\nbudget: 1s\nparameters: {search: [puct, gumbel], c_puct: [1, 2]}"
    assert load(text, {"symmetry": [True]}).runs == 4
    assert parse_space(text, Path("s.yaml"), {"symmetry": [False, True]}, {}).runs == 8


def test_half_of_a_surrogate_pair_is_refused_and_a_whole_one_is_joined(load):
    text = 'agent: command\ncommand: [a, "{x}"]\nbudget: 1s\n'
    with pytest.raises(InputError, match=r"4: .* half of a character"):
        load(text + 'parameters: {x: ["\\ud800"]}')
    assert load(text, {"x": ["\N{HONEYBEE}"]}).axes == {"x": ["\N{HONEYBEE}"]}


def test_an_axis_of_epochs_is_refused_only_if_every_design_has_a_replay_ratio(load):
    (mistake,) = mistakes(load, HEAD, {"epochs": [1, 2], "replay_ratio": 1.5})
    assert "changes nothing with replay_ratio=1.5" in mistake
    assert load(HEAD, {"epochs": [1, 2], "replay_ratio": [0, 1.5]}).runs == 4


def test_the_evening_study_has_every_axis_of_the_published_space():
    assert load_space("hive-evening").axes == load_space("hive-paper").axes
