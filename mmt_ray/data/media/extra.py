"""The libraries of the `media` extra."""

import importlib
from typing import Any

from mmt_ray.errors import InputError


def require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"This needs the media extra ({error}). Run: pip install 'mmt-ray[media]'") from error
