from tests.training.support import one_thread  # noqa: F401
