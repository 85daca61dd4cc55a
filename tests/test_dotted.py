from pathlib import Path

import pytest

from mmt_ray import dotted
from mmt_ray.errors import InputError


def test_an_object_is_loaded_by_module_and_name():
    assert dotted.load("pathlib:Path") is Path


@pytest.mark.parametrize("name", ["absent_package.module:Name", "pathlib:Absent", "./hooks.py:Name"])
def test_a_name_that_cannot_be_loaded_is_repeated_with_the_right_form(name):
    with pytest.raises(InputError, match=r"Write package\.module:Name") as caught:
        dotted.load(name)
    assert repr(name) in str(caught.value)
