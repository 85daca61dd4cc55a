"""Access to the fixtures that `generate.py` made with the released code."""

import tarfile
from pathlib import Path

FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")


def extract_archive(name, directory):
    with tarfile.open(FIXTURE_DIRECTORY / name) as archive:
        archive.extractall(directory, filter="data")
    return directory
