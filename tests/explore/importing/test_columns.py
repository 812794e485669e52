"""Which rows of a plain table are one run, and which of its columns are parameters."""

import csv
import io

import pytest

import explore
from explore import InputError
from tests.helpers import command

LOG = """\
iteration,seconds,games,loss,win_rate
1,3600,128,1.9,0.575
2,7200,128,1.7,0.775
3,10800,128,1.7,0.925
4,14400,128,1.5,0.975
"""
TWO_LOGS = "depth,iteration,wins,losses,seconds\n" + "".join(
    f"{depth},{n},{50 + 10 * n},{50 - 10 * n},{50 * depth * n}\n"
    for depth in (2, 4)
    for n in (1, 2, 3)
)


def best(result):
    where = result["where"]
    return explore.report(**where, out=where["db"].parent)["best"]


@pytest.mark.parametrize("columns", [{}, {"iteration": "checkpoint"}])
def test_a_log_is_one_run_with_a_running_cost(read, columns):
    result = read(LOG, columns=columns)
    assert (result["trials"], result["axes"], result["total"]["node_hours"]) == (1, {}, 4)
    assert explore.export("checkpoints", **result["where"]).loss.tolist() == [1.9, 1.7, 1.7, 1.5]


def test_logs_of_several_runs_are_told_apart_in_any_order(read):
    header, *rows = TWO_LOGS.splitlines(keepends=True)
    for text in (TWO_LOGS, header + "".join(sorted(rows, key=lambda row: row[2]))):
        result = read(text)
        assert (result["axes"], result["total"]["node_hours"]) == ({"depth": [2, 4]}, 0.25)


def test_what_changes_within_a_run_is_no_parameter(read):
    text = "width,epoch,lr,entropy,phase,elo,minutes\n" + "".join(
        f"{width},{n},{0.1 / 2**n},{seed + width / 7 + n / 3},step {seed}{width}{n},{n},{n + 1}\n"
        for seed in (0, 1)
        for width in (8, 16)
        for n in range(3)
    )
    result = read(text)
    assert (result["trials"], result["axes"], result["metric"]) == (4, {"width": [8, 16]}, "elo")
    assert [result["roles"][name] for name in ("lr", "entropy", "phase")] == [
        "metric",
        "metric",
        "skipped",
    ]
    assert explore.export("checkpoints", **result["where"]).checkpoint.min() == 1


def test_the_time_of_one_row_is_summed_only_when_that_is_said(read):
    text = "iteration,loss,seconds\n1,3,100\n2,2,101\n3,1,99\n"
    with pytest.raises(InputError, match=r"'seconds=step_seconds'.*'iteration=parameter'"):
        read(text)
    assert read(text, columns={"seconds": "step_seconds"})["table"].node_hours.tolist() == [
        pytest.approx(300 / 3600)
    ]
    assert read(text, columns={"iteration": "parameter"})["axes"] == {"iteration": [1, 2, 3]}


def test_what_is_unique_to_each_run_is_no_parameter(read):
    text = "Name,Day,ticket,Job ID,lr,depth,wins,losses\n" + "".join(
        f"{word},2026-03-0{1 + n // 4},{88100 + 3 * n},{n},{0.001 * 1.7**n},{2 + n % 2},5,5\n"
        for n, word in enumerate(["ash", "elm", "fir", "oak", "yew", "box"])
    )
    assert list(read(text)["axes"]) == ["lr", "depth"]
    assert read("name,wins,losses\nsmall,1,2\nlarge,2,1")["designs"] == 2
    assert read("name,depth,wins,losses\na,2,1,2\nb,2,2,1\nc,4,2,1")["designs"] == 2


def test_a_crashed_or_killed_run_is_failed_and_its_cost_counts(read):
    result = read(
        "depth,seed,state,wins,losses,hours\n2,1,finished,61,39,1\n2,2,finished,63,37,1\n"
        "4,1,finished,81,19,1\n4,2,crashed,30,70,0.5\n4,3,killed,,,0.25\n4,4,queued,,,\n"
    )
    assert result["table"].state.tolist() == ["complete"] * 3 + ["failed"] * 2
    assert (result["total"]["node_hours"], result["table"].failure[3]) == (3.75, "crashed")
    assert [(row["depth"], row["win_rate"]) for row in best(result)] == [(4, 0.81), (2, 0.62)]


def test_a_run_whose_loss_ends_as_nan_has_failed(read):
    table = read("lr,step,loss\n1,1,5\n1,2,nan\n2,1,6\n2,2,4\n")["table"]
    assert table.state.tolist() == ["failed", "complete"]


def test_ties_are_draws(read):
    result = read(
        "depth,seed,wins,ties,losses\n2,1,30,60,10\n2,2,31,58,11\n4,1,60,10,30\n4,2,61,8,31"
    )
    assert [(row["depth"], row["win_rate"]) for row in best(result)] == [(4, 0.605), (2, 0.305)]


def test_a_table_of_rates_alone_takes_its_games_from_a_flag(read):
    text = "depth,win_rate\n2,0.61\n4,0.81\n"
    with pytest.raises(InputError, match="--games N"):
        read(text)
    assert read(text, games=100)["table"].wins.tolist() == [61, 81]
    assert best(read(text, direction="maximize"))[0]["depth"] == 4


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1m", "1M", "1m"], ["1M", "1m"]),
        (["1.1", "1.10", "beta"], ["1.1", "1.10", "beta"]),
        (["1.1", "1.10", "1.2"], ["1.1", "1.10", "1.2"]),
        (["0.1", "0.10", "0.2"], [0.1, 0.2]),
        (["ResNet18", "resnet18", "ResNet18", "vit"], ["ResNet18", "vit"]),
    ],
)
def test_values_stay_apart_unless_they_are_one(read, cells, values):
    assert read("x,wins,losses\n" + "".join(f"{cell},1,1\n" for cell in cells))["axes"] == {
        "x": values
    }


def test_a_spreadsheets_error_is_no_value(read):
    with pytest.raises(InputError, match="row 3: x: #DIV/0! is a spreadsheet's error"):
        read("x,wins,losses\n1,1,1\n#DIV/0!,1,1\n")
    assert read("x,loss\n1,0.5\n2,#DIV/0!\n")["table"].loss.isna().tolist() == [False, True]


def test_our_own_export_keeps_every_character(read, tmp_path):
    values = ["NA", "a\nb", " x\r\n", "1.10", "1.1", "1M", "1m", "#DIV/0!", "=1", "-", "A", "a"]
    header = command(
        "export",
        "trials",
        "--db=s.db",
        f"--study={read('x,wins,losses,ties' + chr(10) + '1,1,1,0')['study']}",
        cwd=tmp_path,
    ).stdout
    names, row = csv.reader(io.StringIO(header))
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(names)
    for number, value in enumerate(values):
        cells = dict(zip(names, row, strict=True)) | {"trial": number, "failure": "one\ntwo"}
        writer.writerow((cells | {"x": "'=1" if value == "=1" else value}).values())
    (file := tmp_path / "ours.csv").write_bytes(text.getvalue().encode())
    table = read(file)["table"]
    assert table.x.tolist() == values and set(table.failure) == {"one\ntwo"}


def test_a_metric_ranks_by_its_name_or_by_the_flags(read):
    text = "depth,loss,elo,spread\n2,0.5,900,3\n4,0.3,700,9\n"
    assert [best(read(text, metric=metric))[0]["depth"] for metric in (None, "Loss")] == [2, 4]
    assert best(read(text, metric="spread", direction="max"))[0]["spread"] == 9
    with pytest.raises(InputError, match=r"higher spread is better.*--direction"):
        read(text, metric="spread")
    with pytest.raises(InputError, match="policy_loss or value_loss; say --metric"):
        read("depth,policy_loss,value_loss\n2,1,2\n4,2,1\n")
    assert list(read("value_loss_weight,loss,wins,losses\n1,mse,1,1\n2,huber,1,1")["axes"]) == [
        *("value_loss_weight", "loss")
    ]


def test_results_are_against_whom_the_table_says(read):
    text = "depth,opponent,wins,losses\n2,mcts,2,8\n2,{},9,1\n"
    assert (read(text.format("Random"))["table"].wins.tolist()) == [9]
    with pytest.raises(InputError, match="against mcts, greedy, which do not compare"):
        read(text.format("greedy"))
    for result, words in [
        (read(text.format("greedy"), opponent="mcts"), "against mcts"),
        (read("depth,wins,losses\n2,2,8"), "%), by the model"),
    ]:
        folder = result["where"]["db"].parent
        report = explore.report(**result["where"], out=folder)
        assert words in report["answer"][1]["text"]
        assert "against random" not in (folder / result["study"] / "report.html").read_text()


@pytest.mark.parametrize(
    ("heading", "cell"),
    [("Duration", "1:30:00"), ("runtime", "1h 30m"), ("Time (min)", "90"), ("elapsed_s", "5400")],
)
def test_a_time_is_read_in_its_unit(read, heading, cell):
    assert read(f"x,loss,{heading}\n1,1,{cell}")["total"]["node_hours"] == 1.5


@pytest.mark.parametrize(("cell", "message"), [("90", "has no unit"), ("1:30", "may be hours")])
def test_a_time_with_no_clear_unit_is_refused(read, cell, message):
    with pytest.raises(InputError, match=message):
        read(f"x,loss,duration\n1,1,{cell}")


def test_the_command_says_how_it_read_each_column(tmp_path):
    (tmp_path / "log.csv").write_text(LOG)
    said = " ".join(command("import", "log.csv", cwd=tmp_path).stdout.split())
    for reading in (
        "iteration checkpoint: it counts up",
        "seconds node_hours",
        "loss the metric loss",
    ):
        assert reading in said


def test_a_time_may_have_a_decimal_comma_and_a_unit(read):
    result = read("lr;loss;duration\n0,1;0,9;1,5 h\n0,01;0,8;2,25 h\n")
    assert result["total"]["node_hours"] == pytest.approx(3.75)


def test_a_column_named_time_is_asked_about(read):
    text = "lr,loss,Time\n0.1,0.9,1:30:00\n0.01,0.8,2:00:00\n0.001,0.85,30 min\n"
    with pytest.raises(InputError, match="'Time=duration'"):
        read(text)
    assert read(text, columns={"Time": "duration"})["total"]["node_hours"] == pytest.approx(4)


def test_notes_and_a_logs_hosts_are_no_axes_and_its_epochs_may_be_floats(read):
    runs = [(0.1, "n1", ""), (0.1, "n2", ""), (0.2, "n1", "best!"), (0.2, "n2", "")]
    rows = (f"{lr},{n}.0,{host},{note},{lr / n}\n" for lr, host, note in runs for n in (1, 2))
    result = read("lr,epoch,hostname,notes,loss\n" + "".join(rows))
    assert (result["axes"], len(result["table"])) == ({"lr": [0.1, 0.2]}, 4)


def test_optunas_value_may_be_given_its_name(read):
    text = "number,state,value,params_x\n0,COMPLETE,0.5,1\n1,COMPLETE,0.25,2\n"
    result = read(text, columns={"value": "loss"})
    assert (result["axes"], result["table"].loss.tolist()) == ({"x": [1, 2]}, [0.5, 0.25])


def test_a_word_among_a_metrics_numbers_is_named(read):
    with pytest.raises(InputError, match=r"row 3: loss: 'about 0\.8' is not a number"):
        read("lr,loss,hours\n0.1,0.9,1\n0.2,about 0.8,1\n0.3,0.7,1\n")
