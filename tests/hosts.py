"""A Dask cluster behind TLS, whose hosts are namespaces on a bridge, each with its own `/tmp`.

It must itself run in a network namespace of its own, as root. `make hosts` sees to that.
"""

import asyncio
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

from distributed import Client, Security

from measure.meter import HOST_DIR_VARIABLE
from tests.helpers import ROOT, wait_for

DRIVER, PORT, SLOW_PORT = "10.77.0.1", 8786, 8787
DELAY_SECONDS = 0.05  # each way, on the slow link
_TLS = ["--protocol", "tls", "--tls-ca-file", "c.pem", "--tls-cert", "c.pem", "--tls-key", "c.key"]
_BOOT = """
set -e
hostname "$NAME"; mount -t tmpfs none /tmp; mount -t tmpfs none /dev/shm; cd /tmp
printf %s "$CERT" > c.pem; printf %s "$KEY" > c.key
until ip link show "$NAME" > /dev/null 2>&1; do sleep 0.1; done
ip link set lo up; ip address add "$ADDRESS/24" dev "$NAME"; ip link set "$NAME" up
"$@"
"""


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


class Hosts:
    """A scheduler on the driver's address, and `count` hosts. The last is behind a slow link."""

    def __init__(self, folder, count):
        folder.mkdir()
        security, self._folder, self.processes = Security.temporary(), folder, {}
        self._secrets = {"CERT": security.tls_client_cert, "KEY": security.tls_client_key}
        (folder / "c.pem").write_text(self._secrets["CERT"])
        (folder / "c.key").write_text(self._secrets["KEY"])
        for words in ("link set lo up", "link add br0 type bridge", "link set br0 up"):
            ip(words)
        ip(f"address add {DRIVER}/24 dev br0")
        self._start("scheduler", _dask("scheduler", "--host", DRIVER, "--port", PORT))
        threading.Thread(target=asyncio.run, args=[_serve_slow_link()], daemon=True).start()
        self.profile, address = folder / "cluster.yaml", f"tls://{DRIVER}:{PORT}"
        self.profile.write_text(
            f"kind: scheduler\naddress: {address}\nca_file: c.pem\ncert: c.pem\nkey: c.key\n"
        )
        self._client = Client(address, security=security, timeout=60, set_as_default=False)
        self._booted = 0
        for number in range(count):
            self.boot(SLOW_PORT if number == count - 1 else PORT)
        wait_for(lambda: len(self._client.nthreads()) == count)

    def boot(self, port=PORT):
        """Starts another host, and returns its name."""
        self._booted += 1
        name, address = f"host{self._booted}", f"10.77.0.{self._booted + 1}"
        flags = ["--net", "--uts", "--pid", "--mount-proc", "--fork", "--kill-child"]
        worker = _dask("worker", f"tls://{DRIVER}:{port}", "--host", address, "--nthreads", 1)
        words = ["unshare", *flags, "sh", "-c", _BOOT, "sh", *worker, "--no-nanny"]
        pid = self._start(name, words, NAME=name, ADDRESS=address, **self._secrets).pid
        theirs, ours = (Path(f"/proc/{each}/ns/net") for each in (pid, "self"))
        wait_for(lambda: theirs.readlink() != ours.readlink())
        ip(f"link add to-{name} type veth peer name {name} netns {pid}")
        ip(f"link set to-{name} master br0 up")
        return name

    def kill(self, name):
        self.processes[name].kill()

    def cut_link(self, name, seconds):
        ip(f"link set to-{name} down")
        time.sleep(seconds)
        ip(f"link set to-{name} up")

    def close(self):
        self._client.close()
        for process in self.processes.values():
            process.kill()
            process.wait()

    def _start(self, name, words, **variables):
        environment = os.environ | variables | {"PYTHONPATH": str(ROOT), HOST_DIR_VARIABLE: ""}
        with (self._folder / f"{name}.log").open("w") as log:
            options = {"cwd": self._folder, "env": environment, "stderr": log}
            self.processes[name] = subprocess.Popen(words, **options)
        return self.processes[name]


def _dask(role, *flags):
    quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    return [sys.executable, "-m", f"distributed.cli.dask_{role}", *map(str, flags), *quiet, *_TLS]


async def _serve_slow_link():
    """Relays to the scheduler with a delay, since not every kernel has `netem`."""

    async def relay(reader, writer):
        chunks = asyncio.Queue()

        async def deliver():
            while (chunk := await chunks.get())[1]:
                await asyncio.sleep(chunk[0] - time.monotonic())
                writer.write(chunk[1])
            writer.close()

        delivery, data = asyncio.create_task(deliver()), b"."
        while data:
            try:
                data = await reader.read(2**20)
            except OSError:
                data = b""
            chunks.put_nowait((time.monotonic() + DELAY_SECONDS, data))
        await delivery

    async def connect(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(DRIVER, PORT)
        await asyncio.gather(relay(reader, far_writer), relay(far_reader, writer))

    await (await asyncio.start_server(connect, DRIVER, SLOW_PORT)).serve_forever()
