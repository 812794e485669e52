"""A real Dask scheduler and its workers, started as a user would start them, on loopback."""

import json
import os
import socket
import subprocess
import sys

from tests.helpers import ROOT, wait_for, workers_of

_ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Dask:
    """A scheduler and its workers, in a folder of their own so that nothing relies on ours."""

    def __init__(self, folder, *flags):
        folder.mkdir()
        self._folder, self._flags, self._processes = folder, flags, []
        self._file = folder / "scheduler.json"
        self.workers = {}  # by port
        self.scheduler = self._start("scheduler", "--port", 0)
        wait_for(lambda: self._file.exists() and self._file.read_text().endswith("}"))
        self.address = json.loads(self._file.read_text())["address"]
        self.profile = folder / "cluster.yaml"
        self.profile.write_text(f"kind: scheduler\naddress: {self.address}\n")

    def add_workers(self, *ports, code=ROOT):
        def joined():
            return (self._folder / "scheduler.log").read_text().count("Register worker")

        before = joined()
        for port in ports:
            flags = ["--nthreads", 1, "--no-nanny", "--worker-port", port]
            self.workers[port] = self._start("worker", *flags, PYTHONPATH=str(code))
        wait_for(lambda: joined() >= before + len(ports))

    def our_workers(self):
        return [ours for theirs in self.workers.values() for ours in workers_of(theirs)]

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()

    def _start(self, role, *flags, **variables):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *_ON_LOOPBACK]
        command += map(str, ["--scheduler-file", self._file, *flags, *self._flags])
        with (self._folder / f"{role}.log").open("a") as log:
            options = {"cwd": self._folder, "env": os.environ | variables, "stderr": log}
            self._processes.append(subprocess.Popen(command, **options))
        return self._processes[-1]
