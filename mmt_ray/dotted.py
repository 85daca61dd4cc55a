"""Objects named as `package.module:Name`."""

import gc
import pkgutil
from typing import Any

from mmt_ray.errors import InputError


def load(name: str) -> Any:
    """Import and return the named object."""
    collecting = gc.isenabled()
    gc.disable()  # importing torch makes no garbage, and looking for some takes a third of its time
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot load {name!r}: {error}. Write package.module:Name, and install it.") from error
    finally:
        if collecting:
            gc.enable()
