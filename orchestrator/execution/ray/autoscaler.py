"""What Ray's autoscaler is doing. Ray has two versions of it, which report in different places."""

import json
import re
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray._private.ray_constants import DEBUG_AUTOSCALING_STATUS, MONITOR_LOG_FILE_NAME
from ray.autoscaler._private.util import format_readonly_node_type
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply  # type: ignore[attr-defined]
from ray.experimental.internal_kv import internal_kv_get_gcs_client

TIMEOUT = 30  # seconds for the head to answer
RECENT = 300  # seconds for which a failed launch is worth reporting
LOG_TAIL = 2**18  # bytes
# The length is bounded because AWS appends a long code, which differs each time.
LAUNCH_FAILED = re.compile(r"Failed to launch \d+ nodes of type \S+: (.{1,200})")


@dataclass(frozen=True)
class Scaling:
    starting: Counter[str] = field(default_factory=Counter)  # nodes, by their type
    failure: str = ""  # of the latest launch that failed
    refused: tuple[str, ...] = ()  # the ids of the placement groups that no new node could hold

    def __str__(self) -> str:
        nodes = ", ".join(f"{count} of type {kind}" for kind, count in self.starting.items())
        doing = f"is starting nodes: {nodes}" if nodes else "is starting no node"
        failure = f" Its last failure: {self.failure.rstrip('.')}." if self.failure else ""
        return f"The autoscaler {doing}.{failure}"


def read_scaling() -> Scaling | None:
    """None if the cluster has no autoscaler."""
    return _read_v2() if is_autoscaler_v2(fetch_from_server=True) else _read_v1()


def _read_v2() -> Scaling:
    reply = internal_kv_get_gcs_client().get_cluster_status(timeout_s=TIMEOUT)
    state = GetClusterStatusReply.FromString(reply).autoscaling_state
    starting = Counter(node.ray_node_type_name for node in state.pending_instances)
    for request in state.pending_instance_requests:
        starting[request.ray_node_type_name] += request.count
    failed = any(time.time() - r.failed_ts < RECENT for r in state.failed_instance_requests)
    refused = (group.details.partition(":")[0] for group in state.infeasible_gang_resource_requests)
    return Scaling(starting, _logged_failure() if failed else "", tuple(refused))


def _logged_failure() -> str:
    """Version 2 reports that a launch failed, but only its log has the cloud's reason."""
    node: Any = ray._private.worker._global_node
    log = Path(node.get_logs_dir_path(), MONITOR_LOG_FILE_NAME)
    with suppress(OSError), log.open("rb") as file:  # only the head has this file
        file.seek(max(log.stat().st_size - LOG_TAIL, 0))
        if reasons := LAUNCH_FAILED.findall(file.read().decode(errors="replace")):
            return reasons[-1]
    return f"a node was not launched. On the head, {log} says why"


def _read_v1() -> Scaling | None:
    key = DEBUG_AUTOSCALING_STATUS.encode()
    status = internal_kv_get_gcs_client().internal_kv_get(key, None, timeout=TIMEOUT)
    if not (report := json.loads(status or "{}").get("autoscaler_report")):
        return None
    # A cluster that was started by hand has an autoscaler too, which only watches.
    watched = {format_readonly_node_type(node["NodeID"]) for node in ray.nodes()}
    if watched & {*report["active_nodes"], *(report["idle_nodes"] or ())}:
        return None
    starting = Counter(report["pending_launches"])
    starting.update(kind for _, kind, _ in report["pending_nodes"])
    launches = report["node_availability_summary"]["node_availabilities"].values()
    failures = [launch["unavailable_node_information"] for launch in launches]
    reasons = (
        f"{failure['category']}: {failure['description']}" for failure in failures if failure
    )
    return Scaling(starting, next(reasons, ""))
