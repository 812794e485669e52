"""One trial whose actors are on other workers."""

import time
from unittest.mock import Mock

import pytest

import explore
from engines.events import ActorReply, ActorRequest, Dismissal, JobEnded, Phase
from explore.space.space import Run
from explore.sweep import actors
from explore.sweep.actors import ActorGroup
from tests.dask import free_port
from tests.helpers import TINY_SPACE, last_weights, sweep, table

ONE = {"board": "simple", "depth": 1, "actors": 2, "train_every": 3, "dropout": 0.1}
ONE |= {"gate_threshold": 0.01, "gate_games": 2, "budget": {"iterations": 12}}


@pytest.fixture
def group(load):
    """Has two actors, and the list of what each has been `sent`, with the trainer's last."""
    sent = [[], [], []]
    job = load(TINY_SPACE, ONE).job(Run({}, 0))
    group = ActorGroup(job, sent[2].append, Mock())
    group.handles, group.sent = [group.add_actor(each.append) for each in sent[:2]], sent
    return group


def wait_for_actors(monkeypatch):
    """Holds requests until an actor joins. Else a short trial may end before a worker is ready."""
    assign = ActorGroup._assign
    monkeypatch.setattr(ActorGroup, "_assign", lambda group: group._actors and assign(group))


def request(group, key):
    """Returns the number of the actor that got it."""
    group.request(made := ActorRequest(key, Phase.SELF_PLAY, 1, b""))
    return next(n for n, sent in enumerate(group.sent) if made in sent)


def test_a_lost_actors_request_goes_to_another_and_at_last_to_the_trainer(group):
    first = request(group, "a")
    group.handles[first].lose("its host is gone")
    assert group.sent[1 - first][-1].key == "a" and group.sent[2] == []
    group.handles[1 - first].end(JobEnded("it hung"))
    assert group.sent[2] == [ActorReply("a", None)] and group.vacancies == 3


def test_a_request_that_kills_its_actors_goes_back_to_the_trainer(group):
    sent_by_handle = dict(zip(group.handles, group.sent, strict=False))
    request(group, "a")
    for _ in range(3):
        assert group.sent[2] == []
        victim = next(each for each, sent in sent_by_handle.items() if len(sent) > 1)
        del sent_by_handle[victim]
        victim.lose("it ran out of memory")
        sent = []
        sent_by_handle[group.add_actor(sent.append)] = sent
    assert group.sent[2] == [ActorReply("a", None)]


def test_a_late_request_is_played_again_and_only_one_reply_counts(group, monkeypatch):
    monkeypatch.setattr(actors, "_MIN_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(actors, "_PATIENCE_FACTOR", 0)
    group.handles[request(group, "a")].record(ActorReply("a", b"games"))
    late = request(group, "b")
    time.sleep(0.01)
    group.replace_late_actors()
    for number in (1 - late, late):
        assert group.sent[number][-1].key == "b"
        group.handles[number].record(ActorReply("b", b"games"))
    assert [reply.key for reply in group.sent[2]] == ["a", "b"]
    group.close()
    assert group.sent[0][-1] == group.sent[1][-1] == Dismissal() and not group.vacancies


@pytest.mark.spawns
@pytest.mark.parametrize("workers", [1, 3])
def test_it_gives_the_weights_of_one_host_however_many_workers_it_gets(
    dask, load, tmp_path, monkeypatch, workers
):
    space, (here, there) = load(TINY_SPACE, ONE), (tmp_path / name for name in ("here", "there"))
    dask.add_workers(*(free_port() for _ in range(workers)))
    sweep(space, here)
    if workers > 1:
        wait_for_actors(monkeypatch)
    sweep(space, there, cluster=dask.profile, workers=None)
    assert last_weights(there) == last_weights(here)

    (trial,), ledger = (
        table(there, "trials").itertuples(),
        table(there, "ledger").dropna(subset="trial"),
    )
    played = ledger[ledger.phase == "self_play"]
    assert played.work.sum() >= table(there, "iterations").self_play_work.sum() > 0
    trained = ledger.wall_seconds[ledger.phase.isin(["self_play", "train", "gate"])].sum()
    assert trained == pytest.approx(trial.train_seconds, rel=0.05)  # an actor adds no wall time
    assert (
        explore.forecast(
            load(TINY_SPACE, ONE | {"repeats": 3}), db=there / "studies.db", probe="1s"
        )["node_hours"]
        > 0
    )


def test_plan_says_where_more_actors_stop_paying(load):
    pipeline = explore.plan(
        load(TINY_SPACE, ONE | {"simulations": 64, "gate_threshold": 0}), db="none.db"
    )["pipeline"]
    by_actors, useful = (
        {each["actors"]: each for each in pipeline["options"]},
        pipeline["useful_actors"],
    )
    alone, best, more = (by_actors[n] for n in (0, useful, 2 * useful))
    assert (
        useful > 1 and alone["wall_seconds"] == 3600 > best["wall_seconds"] == more["wall_seconds"]
    )
    assert alone["energy_mwh"] <= best["energy_mwh"] < more["energy_mwh"]
    assert explore.plan(load(TINY_SPACE), db="none.db")["pipeline"] is None


@pytest.mark.slow
def test_forecast_balances_the_stages_by_their_measured_speeds(load, tmp_path):
    design = {"board": "simple", "depth": 1, "simulations": 64, "replay_history": 1, "repeats": 3}
    space = load(TINY_SPACE, design | {"budget": {"iterations": 20}})
    sweep(space, tmp_path)
    seconds = table(tmp_path, "ledger").groupby("phase").wall_seconds.sum()
    pipeline = explore.forecast(space, db=tmp_path / "studies.db")["pipeline"]
    share = seconds.train / (seconds.train + seconds.self_play)
    assert pipeline["is_measured"]
    assert pipeline["options"][-1]["wall_seconds"] == pytest.approx(3600 * share, rel=0.15)


def test_a_sweep_has_its_finals_and_its_best_design_is_trained_by_actors(
    dask, load, tmp_path, monkeypatch
):
    dask.add_workers(free_port(), free_port())
    space = load(TINY_SPACE, {"actors": 1, "depth": 1, "budget": "2s"})
    found = sweep(space, tmp_path, cluster=dask.profile, workers=None, rating=0.65)
    assert found["complete"] == 2 and len(table(tmp_path, "finals")) >= 2
    where = {"db": tmp_path / "studies.db", "out": tmp_path, "quiet": True}
    wait_for_actors(monkeypatch)
    longer = explore.train("{iterations: 30}", cluster=dask.profile, actors=3, **where)
    assert (longer["complete"], longer["recommendation"]["parameters"]["actors"]) == (1, 3)
    ledger = table(tmp_path, "ledger", "tiny-best").query("phase == 'self_play'")
    assert ledger.cpu_seconds.sum() > ledger.wall_seconds.sum()  # another worker played
    assert explore.train("{iterations: 30}", **where)["complete"] == 1  # with the same actors
    with pytest.raises(explore.InputError, match="--actors: -1 is out of range"):
        explore.train("1s", actors=-1, **where)
