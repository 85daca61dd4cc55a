"""Find the best model for data that arrives in stages. The public functions are in `mmt_ray.api`."""

__version__ = "0.1.0"
