"""The README and the pages of the manual, and the examples on them."""

import re
import textwrap
from typing import NamedTuple

from tests.services import ROOT

DOCS = ROOT / "docs"
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]}
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)

NOT_RUN = {
    "make test": "builds an environment, and runs these tests",
    "~/downloads": "needs the public data sets",
    "-m benchmarks.": "takes minutes",
    "docker ": "needs Docker, and for KubeRay Kubernetes",
    "sudo ": "sets up a machine",
    "ray up ": "needs machines to reach by SSH",
    "@10.0.0.5:5432": "names the reader's own servers",
    "--smoke": "trains on real cards",
}
"""A block that holds one of these is only parsed. Every other is run."""


class Block(NamedTuple):
    page: str
    language: str
    code: str

    @property
    def runs(self):
        return not any(mark in self.code for mark in NOT_RUN)

    @property
    def needs_cluster(self):
        """tests/service/test_jobs.py runs these."""
        return (self.page, self.language) == ("cluster.md", "sh")


def read(page):
    return page.read_text(encoding="utf-8")


BLOCKS = [
    Block(name, language, textwrap.dedent(code))
    for name, page in PAGES.items()
    for language, code in FENCE.findall(read(page))
    if language not in ("", "diff")  # output and layouts; tests/test_contributing.py applies the diffs
]
