"""One worker node, started as ray.cluster_utils starts it: `ray start` refuses workers where Ray keeps to loopback.

Usage: python -m tests.ray_worker ADDRESS CPUS GPUS
"""

import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

address, cpus, gpus = sys.argv[1:]
parameters = RayParams(
    gcs_address=address,
    num_cpus=int(cpus),
    num_gpus=int(gpus),
    object_store_memory=2**28,
    min_worker_port=0,
    max_worker_port=0,
    node_manager_port=0,
    dashboard_agent_listen_port=None,
    include_log_monitor=False,
)
node = Node(parameters, head=False)
signal.pause()
