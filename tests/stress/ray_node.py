"""Runs one node of a Ray cluster: `ray_node.py OWN_IP HEAD_IP:PORT`.

`ray start` joins no cluster under the tests' settings, so this starts the node as Ray's own test
cluster does.
"""

import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

own, head = sys.argv[1:]
head_ip, port = head.split(":")
if own == head_ip:
    role = {"num_cpus": 0, "include_dashboard": False, "gcs_server_port": int(port)}
else:
    role = {"num_cpus": 1, "gcs_address": head}
params = RayParams(node_ip_address=own, num_gpus=0, object_store_memory=150 * 2**20, **role)
node = Node(params, head=own == head_ip)
print("ready", flush=True)
signal.pause()
