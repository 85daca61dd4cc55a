"""The `mmt-ray` command: parse, call `mmt_ray.api`, print."""

import atexit
import gc
import logging
import os
import sys

from mmt_ray.errors import MmtRayError


def main() -> None:
    gc.set_threshold(50_000)  # most objects are the libraries' own and stay, so collections are rare and skip the end
    atexit.register(gc.freeze)
    # These add the commands, in the order that --help lists them in.
    from mmt_ray.cli import searching, studies, reporting, drafting, local, recipes  # noqa: F401, I001
    from mmt_ray.cli.options import app
    from mmt_ray.cli.output import NoteHandler, note

    logger = logging.getLogger("mmt_ray")
    logger.setLevel(logging.INFO)
    logger.addHandler(NoteHandler())
    logger.propagate = False
    try:
        app(prog_name="mmt-ray")
    except (MmtRayError, OSError) as error:
        if os.environ.get("MMT_RAY_DEBUG"):
            raise
        code = error.exit_code if isinstance(error, MmtRayError) else 1
        note(str(error) if code == 130 else f"error: {error}")
        sys.exit(code)
