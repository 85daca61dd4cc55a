"""ConfigSpace spaces: what each method searches, and how the experiment file narrows, fixes or extends that."""

from .space import SearchSpace, build_space

__all__ = ["SearchSpace", "build_space"]
