"""Chooses where a call's workers run."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from explore.cluster.profile import load_cluster
from explore.extras import needing
from explore.store.location import Location
from explore.sweep.gpus import with_gpus
from explore.sweep.host import Host
from explore.sweep.site import Needs, Site
from measure.node import this_node


def reach(cluster: Location | None, needs: Needs) -> AbstractContextManager[Site]:
    """It raises what can be known before anything is spent."""
    if cluster is None:
        node = replace(with_gpus(this_node(), needs.devices), worker_cores=needs.cores)
        return nullcontext(Host(node, needs.workers))
    profile = load_cluster(cluster)
    with needing("cluster", "--cluster"):
        from explore.cluster.site import reach_cluster
    return reach_cluster(profile, needs)
