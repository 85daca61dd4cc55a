"""The `mmt-ray` command, run as a user runs it."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from tests.services import BIN, kill_tree

LONGEST_SECONDS = 800


class Command:
    """A command that has been started, in a process group of its own as a shell would give it."""

    def __init__(self, folder, environment, words):
        self._out, self._err = tempfile.TemporaryFile("w+"), tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*map(str, words)],
            cwd=folder,
            env=environment,
            stdout=self._out,
            stderr=self._err,
            start_new_session=True,
        )

    def wait(self):
        try:
            self.code = self.process.wait(LONGEST_SECONDS)
        except subprocess.TimeoutExpired:
            kill_tree(self.process.pid)
            raise
        with self._out, self._err:
            self._out.seek(0), self._err.seek(0)
            self.out, self.err = self._out.read(), self._err.read()
        return self

    def ends_with(self, code):
        assert self.wait().code == code, f"exit code {self.code}\n{self.out}\n{self.err}"
        assert "Traceback" not in self.err, self.err
        return self


class Terminal:
    """A folder and an environment. A variable that is given as None is unset."""

    def __init__(self, folder, **variables):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.environment = {name: value for name, value in (os.environ | variables).items() if value is not None}

    def start(self, *arguments):
        return Command(self.folder, self.environment, [BIN / "mmt-ray", *arguments])

    def run(self, *arguments, code=0):
        return self.start(*arguments).ends_with(code)

    def paste(self, lines):
        """Run them in a shell. All must succeed."""
        environment = self.environment | {"PATH": os.pathsep.join([str(BIN), self.environment["PATH"]])}
        return Command(self.folder, environment, ["bash", "-ec", lines]).ends_with(0)

    def json(self, *arguments, code=0):
        return json.loads(self.run(*arguments, "--json", code=code).out)
