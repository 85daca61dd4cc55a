"""The embedded Ray, with none of the settings that the tests' own environment may hold."""

import json
import subprocess
import sys

import pytest

from mmt_ray.search.runtime import PRIVATE_ENVIRONMENT
from tests.builders import write_experiment
from tests.commands import Terminal

WATCHED_SEARCH = """
import json, os, sys, psutil

seen = {"addresses": set(), "programs": set()}
family = set()

def audit(event, arguments):
    if event == "import" and arguments[0].partition(".")[0] == "ray" and "at_import" not in seen:
        seen["at_import"] = dict(os.environ)

def look(status):
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        try:
            seen["programs"].update(os.path.basename(word) for word in process.cmdline()[:3])
            for connection in process.net_connections():
                seen["addresses"].update(end.ip for end in (connection.laddr, connection.raddr) if end)
            family.add(process)
        except psutil.Error:
            pass

sys.addaudithook(audit)
from mmt_ray import api
before = dict(os.environ)
api.search(sys.argv[1], budget=2, on_progress=look)
seen["changed"] = [name for name in sys.argv[2:] if os.environ.get(name) != before.get(name)]
others = family - {psutil.Process()}
seen["started"] = len(others)
seen["left"] = [p.cmdline() for p in psutil.wait_procs(others, timeout=30)[1] if p.status() != "zombie"]
print(json.dumps(seen, default=sorted))
"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder, home = tmp_path_factory.mktemp("embedded"), tmp_path_factory.mktemp("home")
    environment = Terminal(folder, HOME=str(home), **dict.fromkeys(PRIVATE_ENVIRONMENT)).environment
    command = [sys.executable, "-c", WATCHED_SEARCH, write_experiment(folder), *PRIVATE_ENVIRONMENT]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) | {"home": [*home.rglob("*")]}


def test_the_network_settings_are_safe_before_ray_is_imported(seen):
    assert seen["at_import"]["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert seen["at_import"]["RAY_USAGE_STATS_ENABLED"] == "0"


def test_every_socket_is_on_loopback(seen):
    assert seen["addresses"]
    assert set(seen["addresses"]) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_the_process_that_asks_cloud_metadata_addresses_is_not_started(seen):
    assert "raylet" in seen["programs"]
    assert "dashboard.py" not in seen["programs"]


def test_nothing_is_left_running_in_the_home_folder_or_in_the_environment(seen):
    assert seen["started"] > 2
    assert (seen["left"], seen["home"], seen["changed"]) == ([], [], [])
