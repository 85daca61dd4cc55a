"""Each file in cluster/ against its tool's own rules. The schemas come with installed packages."""

import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
from ray._private.parameter import RayParams
from ray.autoscaler._private.util import prepare_config, validate_config

from tests.cluster.deployments import CLUSTER, GROUPS, LAUNCHER, NETWORK_POLICY, NODES, RAY_CLUSTER, ROOT

KUBERNETES = "1.33"


def complaints(tool, *arguments):
    run = subprocess.run([Path(sys.executable).with_name(tool), *arguments], capture_output=True, text=True)
    return run.returncode and run.stdout + run.stderr


def test_the_dockerfile_passes_hadolint():
    assert not complaints("hadolint", "--failure-threshold", "style", CLUSTER / "Dockerfile")


def test_the_compose_file_fits_the_compose_specification():
    assert not complaints("check-jsonschema", "--builtin-schema", "vendor.compose-spec", CLUSTER / "compose.yaml")


def test_the_launcher_file_fits_rays_schema_and_starts_every_worker():
    config = prepare_config(LAUNCHER)
    validate_config(config)
    [machines] = config["available_node_types"].values()
    assert machines["min_workers"] == len(LAUNCHER["provider"]["worker_ips"])


@pytest.mark.parametrize("role", GROUPS)
def test_a_kuberay_pod_fits_the_schema_of_kubernetes(role):
    template = {"apiVersion": "v1", "kind": "PodTemplate", "template": GROUPS[role]["template"]}
    assert kubernetes_validate.validate(template, KUBERNETES, strict=True) == KUBERNETES


def test_the_network_policy_fits_the_schema_of_kubernetes():
    assert kubernetes_validate.validate(NETWORK_POLICY, KUBERNETES, strict=True) == KUBERNETES


def test_the_manifest_names_the_ray_that_the_image_installs():
    assert f"ray=={RAY_CLUSTER['spec']['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()


@pytest.mark.parametrize("name", NODES)
def test_ray_accepts_a_nodes_options_and_counts_its_cards_itself(name):
    options = NODES[name].options
    ports = {
        key: value for key, value in options.items() if key.endswith("_port") and key != "dashboard_agent_grpc_port"
    }
    RayParams(**ports, metrics_agent_port=options["dashboard_agent_grpc_port"]).update_pre_selected_port()
    assert options["num_gpus"] is None or options["head"]


def test_the_launchers_workers_look_for_the_head_where_it_listens():
    head, worker = NODES["launcher head"].options, NODES["launcher worker"].options
    assert head["node_ip_address"] == LAUNCHER["provider"]["head_ip"]
    assert worker["address"] == f"$RAY_HEAD_IP:{head['port']}"
