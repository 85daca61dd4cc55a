import subprocess
import sys

from tests.builders import write_experiment

CHECK = "import sys; from mmt_ray import api; api.check(sys.argv[1]); print(*sys.modules)"


def test_an_experiment_is_checked_without_the_libraries_that_only_a_search_needs(tmp_path):
    imported = subprocess.check_output([sys.executable, "-c", CHECK, write_experiment(tmp_path)], text=True).split()
    assert "mmt_ray.search_spaces.space" in imported
    assert {"ray", "torch", "ConfigSpace"}.isdisjoint(imported)
