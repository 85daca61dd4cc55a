"""Follows the manual as a reader would, in a copy of the examples whose experiment files ask for short studies."""

import contextlib
import io
import os
import runpy
import shlex
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import yaml
from typer.testing import CliRunner

from mmt_ray.cli import drafting, local, recipes, reporting, searching, studies  # noqa: F401 - they add commands
from mmt_ray.cli.options import app
from tests.manual.pages import BLOCKS
from tests.media import with_tiny_backbones
from tests.services import ROOT

SHORT = {"train": {"epochs": 3}, "search": {"budget": 3, "confirm": 0, "concurrency": 1}, "mmcl": {"fisher_samples": 8}}
"""Most of a short study's time goes to starting its workers, so it gets one."""
BASES = {"stream-models.md": ("streams.md", "air/experiment.yaml")}
"""The file that a page's YAML is a part of, and the page that writes it. By default the README's."""


def overlay(path, sections):
    """Set keys of an experiment file."""
    values = yaml.safe_load(path.read_text())
    for name, keys in sections.items():
        values[name] = values.get(name, {}) | keys if isinstance(keys, dict) else keys
    path.write_text(yaml.safe_dump(values, sort_keys=False))


@dataclass
class Followed:
    """What came of a page."""

    printed: dict[str, str] = field(default_factory=dict)
    """By each line of the shell, and each block of Python."""
    names: dict[str, object] = field(default_factory=dict)
    """What its Python defined."""

    def output(self, start):
        [found] = [text for code, text in self.printed.items() if code.startswith(start)]
        return found


class Reader:
    """A block that names `examples/` starts at the repository's root, and any other in examples/triage."""

    def __init__(self, root, backbones):
        self.root, self.triage, self._followed = root, root / "examples/triage", {}
        shutil.copytree(ROOT / "examples", root / "examples", ignore=_written_by_readers)
        shutil.copytree(ROOT / "mmt_ray/data/demo", root / "mmt_ray/data/demo")
        for path in root.rglob("*.yaml"):
            overlay(path, SHORT)
        overlay(self.triage / "triage.yaml", {"search": {"confirm": 1}, "train": {"batch_size": 120}})
        with_tiny_backbones(root / "examples/media/experiment.yaml", backbones)

    def follow(self, page):
        """Run a page's blocks once, after the README's. Its YAML comes last, when its commands have made the data."""
        if page not in self._followed:
            if page != "README.md":
                self.follow("README.md")
            followed = Followed()
            blocks = [block for block in BLOCKS if block.page == page and block.runs and not block.needs_cluster]
            for block in sorted(blocks, key=lambda block: block.language == "yaml"):
                with contextlib.chdir(self.root if "examples/" in block.code else self.triage):
                    {"sh": self._shell, "python": self._python, "yaml": self._yaml}[block.language](block, followed)
            self._followed[page] = followed
        return self._followed[page]

    def _shell(self, block, followed):
        for line in block.code.splitlines():
            if words := shlex.split(line, comments=True):
                followed.printed[" ".join(words)] = run(words)

    def _python(self, block, followed):
        with contextlib.redirect_stdout(io.StringIO()) as out:
            exec(compile(block.code, block.page, "exec"), followed.names)
        followed.printed[block.code] = out.getvalue()

    def _yaml(self, block, followed):
        """Train on it, or search if it says how. One that is a part of an example is run by the page's commands."""
        if any(block.code in path.read_text() for path in ROOT.glob("examples/*/*.yaml")):
            return
        given = yaml.safe_load(block.code)
        if "data" in given:
            path = min(self.root.rglob(given["data"]["table"])).with_name("page.yaml")
            path.write_text(block.code)
        else:
            source, name = BASES.get(block.page, ("README.md", "examples/triage/triage.yaml"))
            self.follow(source)
            path = Path(shutil.copy(self.root / name, (self.root / name).with_name("page.yaml")))
            overlay(path, given)
        overlay(path, SHORT)
        command = ["search", "--budget=2"] if given.get("search", {}).keys() - {"budget"} else ["train"]
        followed.printed[block.code] = run(["mmt-ray", *command, str(path), "--json"])


def _written_by_readers(folder, names):
    return [name for name in names if Path(folder).name == "triage" and name not in ("make.py", "triage.yaml")]


def run(words):
    """Do what a shell would, but in this process: that spares each command its imports, and a Ray of its own."""
    match words:
        case [*command, ">", file]:
            Path(file).write_text(run(command))
        case [".", ".venv/bin/activate"]:
            pass  # the tests run in it
        case ["cd", folder]:
            os.chdir(folder)
        case [assignment, *command] if assignment.startswith("PYTHONPATH="):
            with mock.patch.object(sys, "path", [str(Path(assignment.partition("=")[2]).resolve()), *sys.path]):
                return run(command)
        case ["python", script, *arguments]:
            with mock.patch.object(sys, "argv", [script, *arguments]), contextlib.redirect_stdout(io.StringIO()) as out:
                runpy.run_path(script, run_name="__main__")
            return out.getvalue()
        case ["mmt-ray", *arguments]:
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert result.exit_code == 0, result.output
            return result.stdout
        case _:
            raise AssertionError(f"Cannot run `{shlex.join(words)}`. Teach this function to, or add it to NOT_RUN.")
    return ""
