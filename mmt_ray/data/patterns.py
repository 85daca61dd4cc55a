r"""Regular expressions on columns of text, run by Arrow.

pandas falls back to Python for `\s`, and for `\d` in a column with any accent. Here both mean ASCII alone.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mmt_ray.arrays import Mask

SPACE = r"[\pZ\t-\r\x1c-\x1f\x85]"
"""All that Python calls white space."""


def matching(text: pd.Series, pattern: str) -> Mask:
    """The cells in which the pattern is found."""
    return np.asarray(pc.match_substring_regex(pa.array(text), pattern).fill_null(False))


def replaced(text: pd.Series, pattern: str, by: str) -> pd.Series:
    """Seeking a pattern takes far less time than replacing it, and most columns never have it."""
    if not matching(text, pattern).any():
        return text
    return pd.Series(pc.replace_substring_regex(pa.array(text), pattern, by), text.index, "str")
