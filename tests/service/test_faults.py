"""One fault of each kind. `Rig.run` checks that the study ends as an unbroken one, and leaves no process."""

import pytest

from tests.faults import Rig


@pytest.fixture(scope="module")
def rig(tmp_path_factory, postgres, s3, cluster):
    return Rig(tmp_path_factory.mktemp("faults"), postgres, s3, cluster)


def test_a_study_on_an_embedded_ray_survives_ctrl_c(rig):
    rig.run([("ctrl_c", 7, 0)], embedded=True)
    assert rig.landed == ["ctrl_c"]


def test_a_study_on_a_cluster_survives_the_loss_of_a_worker_the_database_its_driver_and_a_node(rig):
    moments = {"kill_worker": 4, "restart_database": 10, "kill_driver": 18, "remove_node": 30}
    rig.run([(kind, epochs, 0) for kind, epochs in moments.items()])
    assert rig.landed == [*moments]
