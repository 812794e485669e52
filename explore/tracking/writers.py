"""A script that writes a sweep's progress to the tracker that its argument names.

The first line on stdin is the place to write to, as JSON. Each further line is an object with a
`trial` and a `time`. It starts that trial (`study`, `uid`, `parameters`), logs to it (`step`,
`metrics`) or stops it (`state`). The script imports nothing of ours.
"""

import json
import os
import queue
import re
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypeAlias

Message: TypeAlias = dict[str, Any]

_BATCH_SECONDS = 5  # for which messages are gathered, since each write has a price of its own
_LOWEST_PRIORITY = 19
_MLFLOW_BATCH = 900  # metrics in one request, of the 1,000 that MLflow allows
_MLFLOW_STATUS = {"complete": "FINISHED", "failed": "FAILED", "paused": "KILLED"}


class Writer(Protocol):
    """Writes to one kind of tracker. Its constructor takes the place."""

    def start(self, message: Message) -> None: ...
    def log(self, message: Message) -> None: ...
    def stop(self, message: Message) -> None: ...
    def flush(self) -> None: ...


class TensorBoardWriter:
    """Writes each trial's event files to a folder of its own, with its parameters as hparams."""

    def __init__(self, place: str) -> None:
        self._folder = Path(place).expanduser()
        self._files: dict[int, Any] = {}

    def start(self, message: Message) -> None:
        from tensorboard.plugins.hparams.summary_v2 import hparams_pb

        self._add(message, hparams_pb(message["parameters"], f"trial-{message['trial']}"))

    def log(self, message: Message) -> None:
        from tensorboard.compat.proto.summary_pb2 import Summary

        values = [Summary.Value(tag=k, simple_value=v) for k, v in message["metrics"].items()]
        self._add(message, Summary(value=values))

    def stop(self, message: Message) -> None:
        if file := self._files.pop(message["trial"], None):
            file.close()

    def flush(self) -> None:
        for file in self._files.values():
            file.flush()

    def _add(self, message: Message, summary: Any) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        if (trial := message["trial"]) not in self._files:
            self._files[trial] = EventFileWriter(str(self._folder / f"trial-{trial}"))
        event = Event(wall_time=message["time"], step=message.get("step", 0), summary=summary)
        self._files[trial].add_event(event)


class MlflowWriter:
    """Writes a run for each trial, in an experiment with the study's name.

    A run is tagged with its study and trial, so a trial that is resumed goes on in the same run.
    """

    def __init__(self, place: str) -> None:
        from mlflow import MlflowClient

        self._client = MlflowClient(place)
        self._experiment: str | None = None
        self._runs: dict[int, str] = {}  # their ids, by trial
        self._unsent: dict[int, list[Any]] = defaultdict(list)

    def start(self, message: Message) -> None:
        from mlflow.entities import Param

        trial, client = message["trial"], self._client
        if self._experiment is None:
            self._experiment = self._open_experiment(message["study"], message["uid"])
        if trial in self._runs:
            client.update_run(self._runs[trial], "RUNNING")
            return
        tags = {"az_explore.study": message["uid"], "az_explore.trial": str(trial)}
        run = client.create_run(self._experiment, _milliseconds(message), tags, f"trial-{trial}")
        self._runs[trial] = run.info.run_id
        parameters = {_mlflow_name(k): str(v) for k, v in message["parameters"].items()}
        client.log_batch(run.info.run_id, params=[Param(*each) for each in parameters.items()])

    def log(self, message: Message) -> None:
        from mlflow.entities import Metric

        self._unsent[message["trial"]] += (
            Metric(_mlflow_name(name), value, _milliseconds(message), message["step"])
            for name, value in message["metrics"].items()
        )

    def stop(self, message: Message) -> None:
        self._send(message["trial"])
        status = _MLFLOW_STATUS[message["state"]]
        self._client.set_terminated(self._runs[message["trial"]], status, _milliseconds(message))

    def flush(self) -> None:
        for trial in list(self._unsent):
            self._send(trial)

    def _open_experiment(self, name: str, uid: str) -> str:
        """Returns the id of the experiment `name`, and finds its runs of the study `uid`."""
        client, token = self._client, None
        found = client.get_experiment_by_name(name)
        experiment = str(found.experiment_id if found else client.create_experiment(name))
        wanted = f"tags.`az_explore.study` = '{uid}'"
        while True:
            page = client.search_runs([experiment], wanted, page_token=token)
            self._runs |= {int(r.data.tags["az_explore.trial"]): r.info.run_id for r in page}
            if not (token := page.token):
                return experiment

    def _send(self, trial: int) -> None:
        metrics = self._unsent.pop(trial, [])
        for start in range(0, len(metrics) if trial in self._runs else 0, _MLFLOW_BATCH):
            self._client.log_batch(self._runs[trial], metrics[start : start + _MLFLOW_BATCH])


def _milliseconds(message: Message) -> int:
    return int(1000 * message["time"])


def _mlflow_name(name: str) -> str:
    """Returns `name` with `_` for what MLflow refuses, such as anything that looks like a path."""
    return re.sub(r"[^\w./ -]|^[./]|[./]$|(?<=[./])[./]", "_", name)


_WRITERS: dict[str, Callable[[str], Writer]] = {
    "tensorboard": TensorBoardWriter,
    "mlflow": MlflowWriter,
}


def main(name: str) -> None:
    """Writes the messages on stdin to the tracker `name`, in batches, until stdin closes."""
    os.nice(_LOWEST_PRIORITY)  # trials with a time budget come first
    lines, is_closed = queue.SimpleQueue[bytes](), threading.Event()

    def read() -> None:
        with open(sys.stdin.fileno(), "rb", closefd=False) as pipe:
            for line in pipe:
                if line.endswith(b"\n"):  # the driver may have been killed in mid-line
                    lines.put(line)
        is_closed.set()

    threading.Thread(target=read, daemon=True).start()
    writer = _WRITERS[name](json.loads(lines.get()))
    is_last = False
    while not is_last:
        is_last = is_closed.is_set()
        for _ in range(lines.qsize()):
            message = json.loads(lines.get())
            if "parameters" in message:
                writer.start(message)
            elif "metrics" in message:
                writer.log(message)
            else:
                writer.stop(message)
        writer.flush()
        is_closed.wait(_BATCH_SECONDS)


if __name__ == "__main__":
    main(sys.argv[1])
