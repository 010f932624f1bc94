"""Holds a Ray cluster of separate processes, and obeys a command a line. See `RayCluster`."""

import os
import sys

from ray.cluster_utils import Cluster

from dabench.environment import environment

cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False})
nodes = {}
for line in sys.stdin:
    command, *arguments = line.rstrip("\n").split("\t")
    answer = cluster.address
    if command == "add":
        with environment(dict(argument.split("=", 1) for argument in arguments)):
            node = cluster.add_node(num_cpus=2, num_gpus=int(os.environ.get("GPUS", 2)))
        nodes[answer := node.node_id[:8]] = node
    elif command == "remove":
        cluster.remove_node(nodes.pop(arguments[0]), allow_graceful=False)
    print("answer", answer, sep="\t", flush=True)
