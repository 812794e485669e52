"""Other tools' tables. Optuna, MLflow, CodeCarbon and openpyxl write their own here."""

import datetime
import json
import time

import numpy as np
import optuna
import pytest

import explore
from explore import InputError
from tests.helpers import command


@pytest.fixture
def optuna_study(tmp_path):
    def objective(trial):
        width, rate = trial.suggest_categorical("width", [8, 16]), trial.suggest_float("lr", 0, 1)
        for step in range(3):
            trial.report(loss := rate + 1 / width + 1 / (1 + step), step)
            if trial.number == 2 and step == 1:
                raise optuna.TrialPruned
        if trial.number == 3:
            raise MemoryError
        return loss

    (folder := tmp_path / "my runs 100%").mkdir()
    storage = f"sqlite:///{folder / 'optuna.db'}".replace("%", "%25")
    sampler = optuna.samplers.RandomSampler(0)
    study = optuna.create_study(storage=storage, study_name="theirs", sampler=sampler)
    study.optimize(objective, 8, catch=MemoryError)
    study.enqueue_trial({"width": 8})
    return study, folder / "optuna.db"


def hours_of(study):
    return sum(t.duration.total_seconds() for t in study.trials if t.duration) / 3600


def test_optunas_database_is_read_and_left_as_it_was(read, optuna_study, tmp_path):
    study, path = optuna_study
    before, result = path.read_bytes(), read(path)
    assert path.read_bytes() == before
    assert (result["metric"], result["direction"], set(result["axes"])) == (
        "value",
        "minimize",
        {"lr", "width"},
    )
    assert result["table"].state.tolist()[1:5] == ["complete", "pruned", "failed", "complete"]
    assert result["total"]["node_hours"] == pytest.approx(hours_of(study))
    curve = explore.export("checkpoints", **result["where"]).query("trial == 0")
    assert curve.value.tolist() == list(study.trials[0].intermediate_values.values())
    assert (
        explore.report(**result["where"], out=tmp_path)["best"][0]["lr"] == study.best_params["lr"]
    )
    assert "explore import" in command("report", "--db", path, cwd=tmp_path, status=2).stderr

    optuna.create_study(storage=study._storage, study_name="another")
    with pytest.raises(
        InputError, match="choose one of its studies with --source: theirs, another"
    ):
        read(path)
    assert read(path, source="theirs")["trials"] == 8


def test_optunas_data_frame_has_no_direction_and_so_no_ranking(read, optuna_study, tmp_path):
    study, _ = optuna_study
    result = read(text := study.trials_dataframe().to_csv())
    assert result["total"]["node_hours"] == pytest.approx(hours_of(study))
    assert result["table"].value.dropna().min() == study.best_value
    assert result["metric"] is None and "--direction" in result["warnings"][-1]
    assert explore.report(**result["where"], out=tmp_path)["recommendation"] is None
    assert read(text, direction="minimize")["metric"] == "value"


def test_optunas_durations_and_a_value_that_counts_games(read):
    table = read(
        "number,value,duration,params_depth,user_attrs_games,state\n"
        "0,0.61,0 days 01:30:00.500000,2,100,COMPLETE\n1,0.81,1 days 00:00:00,4,100,COMPLETE\n"
    )["table"]
    assert table.node_hours.tolist() == pytest.approx([1.50014, 24], abs=1e-5)
    assert table[["depth", "wins"]].to_numpy().tolist() == [[2, 61], [4, 81]]


@pytest.mark.slow
def test_mlflows_runs(read, tmp_path, monkeypatch):
    import mlflow

    monkeypatch.chdir(tmp_path)
    client = mlflow.MlflowClient(uri := f"sqlite:///{tmp_path}/mlflow.db")
    experiment = client.create_experiment("theirs")
    parent = client.create_run(experiment, 1000).info.run_id
    client.set_terminated(parent, end_time=99_000_000)
    for n, status in enumerate(["FINISHED", "FINISHED", "KILLED", "FAILED"]):
        run = client.create_run(experiment, 5000 + n, {"mlflow.parentRunId": parent}).info.run_id
        for name, value in {"depth": 2 + n % 2, "seed": n, "output_dir": f"out/{n}"}.items():
            client.log_param(run, name, value)
        for name, value in {"loss": 1 / (1 + n), "val_loss": n, "seconds": 1}.items():
            client.log_metric(run, name, value)
        client.set_terminated(run, status, 5000 + n + 1_800_000)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    result = read(mlflow.search_runs([experiment]).to_csv(index=False))
    assert (result["axes"], result["metric"]) == ({"depth": [2, 3]}, "val_loss")
    assert [result["total"][key] for key in ("complete", "failed", "node_hours")] == [2, 2, 2]


def test_mlflows_download(read):
    result = read(
        "Start Time,Duration,Run ID,Name,Source Type,Source Name,User,Status,depth,win_rate\n"
        "2026-03-01 10:00:00,30.0min,ab1,fox-1,LOCAL,t.py,me,FINISHED,2,0.6\n"
        "2026-03-01 11:00:00,1.5h,ab2,owl-2,LOCAL,t.py,me,FINISHED,4,0.8\n"
        "2026-03-01 13:00:00,0ms,ab3,cat-3,LOCAL,t.py,me,FAILED,4,\n"
    )
    assert (result["axes"], result["total"]["node_hours"]) == ({"depth": [2, 4]}, 2)
    assert (result["metric"], result["table"].win_rate[1]) == ("win_rate", 0.8)


@pytest.mark.slow
def test_codecarbons_emissions(read, tmp_path):
    from codecarbon import OfflineEmissionsTracker
    from codecarbon.output import FileOutput

    finals = []
    for _ in range(2):
        tracker = OfflineEmissionsTracker(
            country_iso_code="FRA",
            output_methods=[],
            output_handlers=[FileOutput("emissions.csv", str(tmp_path))],
            emissions_endpoint=None,
            use_national_grid_eso_api=False,
            electricitymaps_api_token="",
            allow_multiple_runs=True,
            log_level="error",
        )
        tracker.start()
        for step in (tracker.flush, tracker.stop):
            time.sleep(0.1)
            step()
        finals.append(tracker.final_emissions_data)
    result = read(tmp_path / "emissions.csv")
    assert (result["rows"], result["trials"], result["axes"], result["metric"]) == (4, 2, {}, None)
    total = result["total"]
    assert total["energy_mwh"] == pytest.approx(sum(each.energy_consumed for each in finals) / 1000)
    assert total["node_hours"] == pytest.approx(sum(each.duration for each in finals) / 3600)


def test_wandbs_table(read):
    result = read(
        '"Name","State","Notes","User","Tags","Created","Runtime","Sweep","lr","epochs","_wandb","epoch","train/kl","val_acc"\n'
        '"red-1","finished","-","me","","2026-03-01T10:00:00.000Z","3600","x1","0.1","9","","9","0.3","0.7"\n'
        '"tan-2","finished","-","me","","2026-03-01T11:00:00.000Z","1800","x1","0.01","9","","9","0.2","0.8"\n'
        '"sky-3","crashed","-","me","","2026-03-01T12:00:00.000Z","900","x1","0.01","9","","2","0.9","0.9"\n'
    )
    assert (result["axes"], result["fixed"]) == ({"lr": [0.01, 0.1]}, {"epochs": 9})
    assert (result["metric"], result["total"]["node_hours"], result["total"]["failed"]) == (
        "val_acc",
        1.75,
        1,
    )


def test_wandbs_api_export(read):
    result = read(
        ",summary,config,name\n"
        "0,\"{'_runtime': 1800.0, '_step': 9, 'loss': 0.5}\",\"{'model': {'depth': 2}}\",red-1\n"
        "1,\"{'_runtime': 5400, 'loss': nan, '_wandb': {'runtime': 1}}\","
        "\"{'model': {'depth': 4}}\",tan-2\n"
    )
    assert (result["axes"], result["total"]["node_hours"]) == ({"model.depth": [2, 4]}, 2)
    assert result["table"].state.tolist() == ["complete", "failed"]


def test_ray_tunes_folders(read, tmp_path):
    header = "mean_loss,timestamp,done,training_iteration,trial_id,date,time_this_iter_s,"
    header += "time_total_s,pid,time_since_restore\n"
    for n, (length, is_done) in enumerate(
        [(4, True), (2, True), (3, False), (1, False), (0, False)]
    ):
        (folder := tmp_path / "tune" / f"train_a1_0000{n}").mkdir(parents=True)
        (folder / "params.json").write_text(json.dumps({"model": {"lr": n / 10}}))
        rows = (
            f"{1 / i},17{i},{is_done and i == length},{i},a1_0000{n},2026-03-01_10-0{i}-00,"
            f"900,{900 * i},7,{i}\n"
            for i in range(1, length + 1)
        )
        (folder / "progress.csv").write_text(header + "".join(rows) if length else "")
        if length < 2:
            (folder / "error.txt").write_text("Traceback")
    result = read(tmp_path / "tune")
    assert result["table"].state.tolist() == ["complete", "pruned", "failed", "failed", "failed"]
    assert (list(result["axes"]), result["table"].node_hours.sum()) == (["model.lr"], 2.5)
    log = tmp_path / "tune" / "train_a1_00000" / "progress.csv"
    for one in (read(log), read(log.read_text())):
        assert (one["trials"], one["rows"], one["metric"], one["total"]["node_hours"]) == (
            1,
            4,
            "mean_loss",
            1,
        )


SACCT = """\
JobID|JobName|Partition|AllocCPUS|NNodes|Elapsed|State|ExitCode|MaxRSS|ConsumedEnergy
71_1|sweep|cpu|64|2|1-00:00:00|COMPLETED|0:0||3.60M
71_1.batch|batch||32|1|1-00:00:00|COMPLETED|0:0|9K|1.80M
71_2|sweep|cpu|8|1|02:00:00|TIMEOUT|0:0||360K
71_2.0|python||8|1|01:59:58|CANCELLED|0:15|7K|359K
72|again|gpu|8|1|30:00|CANCELLED by 1000|0:0||0
73|again|gpu|8|1|00:30:00|OUT_OF_MEMORY|0:125||36K
74|again|gpu|0|1|00:00:00|PENDING|0:0||
"""


def test_sacct_counts_jobs_and_not_their_steps(read):
    result = read(SACCT)
    table = result["table"]
    assert (table.node_hours.tolist(), result["axes"]) == ([48, 2, 0.5, 0.5], {})
    assert table.state.tolist() == ["complete", "failed", "failed", "failed"]
    assert table.energy_mwh.fillna(-1).tolist() == pytest.approx([1e-3, 1e-4, -1, 1e-5])
    assert read(SACCT, node_cores=32)["table"].node_hours.tolist() == [48, 0.5, 0.125, 0.125]
    with pytest.raises(InputError, match="--format=JobID,State,Elapsed"):
        read("JobID|JobName|State|ExitCode\n1|x|COMPLETED|0:0\n")


def test_a_workbook(read, tmp_path):
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append(["Notes on the runs"])
    page = book.create_sheet("Runs")
    page.append(["March"])
    page.append(["Day", "Net", "Version", "Win rate (%)", "Games", "Duration"])
    for version, rate in (("0.1", 0.68), ("0.10", 0.5)):
        day, duration = datetime.date(2026, 3, 1), datetime.timedelta(hours=25.5)
        page.append([day, 1.125, version, rate, 50, duration])
        page.cell(page.max_row, 4).number_format = "0%"
    book.save(path := tmp_path / "runs.xlsx")
    result = read(path)
    assert (result["axes"], result["fixed"]) == ({"version": ["0.1", "0.10"]}, {"net": 1.125})
    assert (result["table"].wins.tolist(), result["total"]["node_hours"]) == ([34, 25], 51)

    book.copy_worksheet(page)
    book.save(path)
    with pytest.raises(InputError, match="worksheets with --source: Runs, Runs Copy"):
        read(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="it is damaged"):
        read(path)


def test_an_import_feeds_a_forecast(read, load, tmp_path):
    rng, hours = np.random.default_rng(0), lambda width, net: width / 8 * (3 if net == "vit" else 1)
    rows = [
        (w, n, hours(w, n) * rng.lognormal(0, 0.05))
        for w in (8, 16, 64)
        for n in ("cnn", "vit") * 2
    ]
    text = "width,net,hours,energy_kwh,loss\n" + "".join(
        f"{w},{n},{h},{0.3 * h},1\n" for w, n, h in rows
    )
    where = read(text)["where"]
    space = load(
        "agent: command\ncommand: t {width} {net} {x}\nbudget: 1h\nrepeats: 5\n"
        "parameters: {width: [16, 32, 128], net: [cnn, vit], x: 1}"
    )
    truth = 5 * sum(hours(w, n) for w in (16, 32, 128) for n in ("cnn", "vit"))
    for found in (explore.forecast(space, **where), explore.forecast(space, db=where["db"])):
        assert truth / 3 < found["node_hours_low"] < truth < found["node_hours_high"] < 3 * truth
        assert found["energy_mwh"] == pytest.approx(0.3e-3 * found["node_hours"])
        assert found["basis"] == "imported" and "width: 128 lies outside" in found["warnings"][0]
    own = json.loads(
        command("forecast", "--db=s.db", "--set=repeats=20", "--json", cwd=tmp_path).stdout
    )
    assert own["node_hours"] == pytest.approx(10 * sum(row[2] for row in rows), rel=0.05)
    assert "regression on 12 complete runs" in command("forecast", "--db=s.db", cwd=tmp_path).stdout
