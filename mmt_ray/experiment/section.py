"""What all sections of the experiment file have in common."""

from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from mmt_ray.errors import suggest


class Section(BaseModel):
    """An unchangeable group of settings that refuses keys it does not know."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if values is None:  # a heading with nothing under it
            return {}
        if isinstance(values, dict):
            for key in values:
                if key not in cls.model_fields:
                    required = [name for name, field in cls.model_fields.items() if field.is_required()]
                    meant = get_close_matches(str(key), [name for name in required if name not in values])
                    raise ValueError(f"unknown key {key!r}. {suggest(str(key), meant or cls.model_fields)}")
        return values
