"""What the files in cluster/ promise: a token, no default password, no reports, and no open port."""

import configparser
import ipaddress
import re

import pytest

from tests.cluster.deployments import (
    CLUSTER,
    COMPOSE,
    DOCKERFILE,
    GROUPS,
    LAUNCHER,
    NETWORK_POLICY,
    NODES,
    RAY_CLUSTER,
    ROOT,
    SECRETS,
)

MANUAL = ROOT / "docs/deployment.md"


def secrets_in(environment):
    return {name: value for name, value in environment.items() if re.search("PASSWORD|TOKEN|KEY|SECRET", name)}


@pytest.mark.parametrize("name", NODES)
def test_a_node_asks_for_the_token_and_reports_to_nobody(name):
    wanted = {"RAY_AUTH_MODE": "token", "RAY_USAGE_STATS_ENABLED": "0", "AWS_EC2_METADATA_DISABLED": "true"}
    assert {key: NODES[name].environment.get(key) for key in wanted} == wanted


def test_compose_does_not_start_unless_every_secret_is_given():
    given = {name: secrets_in(service["environment"]) for name, service in COMPOSE["services"].items()}
    assert given["head"].keys() == given["worker"].keys() == SECRETS
    assert given["postgres"] == {"POSTGRES_PASSWORD": given["head"]["PGPASSWORD"]}
    assert given["s3"] == {name: value for name, value in given["head"].items() if name.startswith("AWS_")}
    for node in ("head", "worker"):
        for name, value in given[node].items():
            assert re.fullmatch(rf"\$\{{{name}:\?[^}}]+\}}", value)


def test_compose_publishes_on_loopback_only():
    services = COMPOSE["services"].values()
    assert {port.split(":")[0] for service in services for port in service.get("ports", [])} == {"127.0.0.1"}
    assert not any("network_mode" in service for service in services)


def test_seaweedfs_shows_only_its_gateway_and_reports_to_nobody():
    assert {"-ip=127.0.0.1", "-master.telemetry=false"} <= set(COMPOSE["services"]["s3"]["command"])


@pytest.mark.parametrize("role", GROUPS)
def test_a_pod_takes_every_secret_from_a_kubernetes_secret(role):
    expected = {name: {"secretKeyRef": {"name": "mmt-ray", "key": name}} for name in SECRETS}
    assert secrets_in(NODES[f"kuberay {role}"].environment) == expected


def test_the_pods_can_be_reached_only_by_each_other():
    own = {"matchLabels": {"ray.io/cluster": RAY_CLUSTER["metadata"]["name"]}}
    policy = NETWORK_POLICY["spec"]
    assert (policy["podSelector"], policy["ingress"]) == (own, [{"from": [{"podSelector": own}]}])
    assert GROUPS["head"]["serviceType"] == "ClusterIP"
    assert not re.search("hostNetwork|hostPort|enableIngress", (CLUSTER / "kuberay.yaml").read_text())


@pytest.mark.parametrize("role", ["head", "worker"])
def test_a_machine_reads_its_secrets_from_its_own_file(role):
    assert LAUNCHER[f"{role}_start_ray_commands"][-1].startswith("set -a && . ~/.mmt-ray.env && ")
    assert secrets_in(NODES[f"launcher {role}"].environment) == {}
    assert not any(".env" in path for path in LAUNCHER["file_mounts"].values())


def test_the_launchers_machines_are_on_a_private_network():
    provider = LAUNCHER["provider"]
    assert all(ipaddress.ip_address(ip).is_private for ip in [provider["head_ip"], *provider["worker_ips"]])


@pytest.mark.parametrize("name", ["launcher head", "kuberay head"])
def test_the_dashboard_needs_a_tunnel(name):
    assert "--dashboard-host=127.0.0.1" in NODES[name].arguments


def test_the_image_holds_no_secret_and_is_safe_without_any_setting():
    assert not any(name in DOCKERFILE for name in SECRETS)
    assert {"RAY_AUTH_MODE=token", "RAY_USAGE_STATS_ENABLED=0"} <= set(DOCKERFILE.split())
    assert re.findall(r"^USER (.+)", DOCKERFILE, re.MULTILINE) == ["1000"]


def test_the_build_sees_the_package_and_nothing_else():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    folders = {line.split("=")[1].strip() for line in setup["options"]["package_dir"].strip().splitlines()}
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    allowed = {rule[1:] for rule in rules if rule.startswith("!")}
    assert rules[0] == "*"
    assert allowed == folders | {"LICENSE", "README.md", "constraints.txt", "pyproject.toml", "setup.cfg"}


@pytest.mark.parametrize("path", [MANUAL, *sorted(CLUSTER.glob("*.yaml"))], ids=lambda path: path.name)
def test_no_url_holds_a_password(path):
    assert not re.search(r"://[^\s/@]*:[^\s/@]*@|[?&]\w*(password|secret|key)\w*=", path.read_text())


def test_the_manual_lists_every_port():
    text = "".join(path.read_text() for path in CLUSTER.glob("*.yaml"))
    ports = set(re.findall(r'(?:-port=|containerPort: |"127\.0\.0\.1:)(\d+)', text))
    assert "8265" in ports
    assert ports <= set(re.findall(r"\d+", MANUAL.read_text().partition("## Ports")[2]))
