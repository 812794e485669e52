"""Starts a Dask scheduler, or joins one."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import dask
from distributed import Client, LocalCluster, Security

from explore.cluster.profile import Running
from explore.errors import InputError

LOOPBACK = "127.0.0.1"
NO_DASHBOARD = f"{LOOPBACK}:0"  # Dask serves some pages in any case
# Left alone, Dask wakes a hundred times a second on cores that trials have reserved.
CALM = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "1s"}
_SETTINGS = {
    "distributed.scheduler.allowed-failures": 0,
    "distributed.comm.timeouts.connect": "10s",
}


@contextmanager
def started(host: str, interface: str | None = None) -> Iterator[Client]:
    """Whoever reaches a scheduler can run code, so it takes only certificates made for the call."""
    place = {"interface": interface} if interface else {"host": host}
    with _configured():
        try:
            cluster = LocalCluster(
                n_workers=0,
                processes=True,
                security=Security.temporary(),
                scheduler_port=0,
                dashboard_address=NO_DASHBOARD,
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
                **place,
            )
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"no scheduler can listen on {interface or host}: {error}") from None
        with cluster, Client(cluster, set_as_default=False) as client:
            yield client


@contextmanager
def joined(profile: Running) -> Iterator[Client]:
    files = {"ca_file": profile.ca_file, "client_cert": profile.cert, "client_key": profile.key}
    given = {f"tls_{name}": str(path) for name, path in files.items() if path}
    with _configured():
        try:
            security = Security(require_encryption=True, **given) if given else None
            client = Client(
                profile.address, timeout=profile.timeout, security=security, set_as_default=False
            )
        except (OSError, RuntimeError, ValueError, AssertionError) as error:
            cause = f"cannot be reached: {error.__cause__ or error}"
            cause += ". Are these the certificates that it uses?" * ("ssl" in cause.lower())
            raise InputError(f"the scheduler at {profile.address} {cause}") from None
        with client:
            yield client


@contextmanager
def _configured() -> Iterator[None]:
    """What matters of Dask's troubles reaches the user as our own messages."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        with dask.config.set(CALM | _SETTINGS):
            yield
    finally:
        logger.setLevel(level)
