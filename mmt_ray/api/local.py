"""Work that needs no Ray and no store."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from mmt_ray import files
from mmt_ray.api.arguments import Place, Settings, Source, given, load_with_method
from mmt_ray.errors import InputError
from mmt_ray.experiment import load_experiment
from mmt_ray.experiment.schema import Method

if TYPE_CHECKING:
    import pandas as pd

    from mmt_ray.training.answers import Model
    from mmt_ray.training.review import Review

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    epochs: int
    val_reward: float
    test_reward: float
    metric: str
    val_metrics: dict[str, float | None]
    test_metrics: dict[str, float | None]


def check(experiment: Source, *, settings: Settings = None) -> Review:
    """Validate an experiment, its table, its files and its search space, and describe the data."""
    from mmt_ray.data.dataset import check_media, survey_dataset
    from mmt_ray.search.plan import Plan
    from mmt_ray.search.runtime import private_environment
    from mmt_ray.training.review import review

    loaded = load_experiment(experiment, settings)
    with private_environment(None):
        plan = Plan.of(loaded, survey_dataset(loaded.data))
        plan.callbacks()
    check_media(plan.dataset)
    return review(plan.dataset, plan.reward)


def train(
    experiment: Source,
    *,
    method: Method | None = None,
    seed: int | None = None,
    data: Place = None,
    out: Place = None,
    settings: Settings = None,
    on_epoch: Callable[[int, int, float], None] | None = None,
) -> Trained:
    """Train once, on the table `data` if given, and write the model to the new folder `out` if given.

    `on_epoch` gets the epochs done, the epochs in all, and the validation reward of the model in training.
    """
    from mmt_ray.data.dataset import load_dataset
    from mmt_ray.search.plan import build_search_trainer
    from mmt_ray.training.evaluation import evaluate
    from mmt_ray.training.model_files import to_files
    from mmt_ray.training.pitfalls import warnings
    from mmt_ray.training.reward import Reward
    from mmt_ray.training.runs import train_model

    loaded = load_with_method(experiment, method, given(settings, {"train.seed": seed, "data.table": data}))
    if out is not None:
        files.require_new_folder(Path(out))
    dataset = load_dataset(loaded.data, allow_gpu=loaded.train.device != "cpu")
    reward = Reward(loaded.reward, dataset.training)
    for warning in warnings(dataset, reward):
        log.warning(warning)
    predictor, epochs = train_model(loaded, dataset.training, on_epoch, build_search_trainer)
    if out is not None:
        files.write_new_folder(Path(out), to_files(predictor))
    return Trained(epochs, **asdict(evaluate(predictor, reward, dataset)))


def load_model(folder: str | Path) -> Model:
    """Load a folder that `export` or `train` wrote. Its `predict` takes what `predict` here does."""
    from mmt_ray.training.answers import Model

    return Model.load(folder)


def predict(
    model: str | Path,
    table: str | Path | pd.DataFrame,
    *,
    out: Place = None,
    step: int | str | None = None,
    step_column: str | None = None,
    encoding: str | None = None,
    decimal: Literal[".", ","] | None = None,
) -> pd.DataFrame:
    """Answer for each row at every step, or at the one that it has reached. `out` is a CSV or Parquet file."""
    _check_output(table, out)
    answers = load_model(model).predict(table, step=step, step_column=step_column, encoding=encoding, decimal=decimal)
    return _written(answers, out)


def predict_file(
    model: str | Path,
    table: str | Path | pd.DataFrame,
    *,
    out: str | Path,
    step: int | str | None = None,
    step_column: str | None = None,
    encoding: str | None = None,
    decimal: Literal[".", ","] | None = None,
) -> int:
    """As `predict`, in memory that does not grow with a CSV or Parquet table of arrivals. Counts the lines written."""
    from mmt_ray.data.writing import write_blocks

    _check_output(table, out)
    blocks = load_model(model).predict_blocks(
        table, step=step, step_column=step_column, encoding=encoding, decimal=decimal
    )
    return write_blocks(blocks, Path(out))


def impute(
    model: str | Path,
    table: str | Path | pd.DataFrame,
    *,
    out: Place = None,
    encoding: str | None = None,
    decimal: Literal[".", ","] | None = None,
) -> pd.DataFrame:
    """A long table with its gaps filled and marked. For a CSV `out`, cells that came as text keep their spelling."""
    _check_output(table, out)
    as_text = out is not None and Path(out).suffix.lower() == ".csv"
    return _written(load_model(model).impute(table, as_text=as_text, encoding=encoding, decimal=decimal), out)


def _check_output(table: str | Path | pd.DataFrame, out: Place) -> None:
    from mmt_ray.data.writing import check_output

    if out is not None:
        check_output(Path(out))
        if isinstance(table, str | Path) and files.absolute(table) == files.absolute(out):
            raise InputError(f"--out would replace the table {table}. Choose another file.")


def _written(frame: pd.DataFrame, out: Place) -> pd.DataFrame:
    from mmt_ray.data.writing import write_table

    if out is not None:
        write_table(frame, Path(out))
    return frame
