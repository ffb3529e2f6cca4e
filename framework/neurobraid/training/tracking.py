"""One fold's MLflow run: what ``--tracking mlflow`` asks for."""

from collections.abc import Mapping
from importlib.util import find_spec
from math import isfinite
from typing import Any

from ignite.engine import Engine, Events
from monai.handlers import MLFlowHandler

from neurobraid.contracts import Panels
from neurobraid.data.dataset import Dataset
from neurobraid.errors import InputError
from neurobraid.training.board import flattened


def require_mlflow() -> None:
    """Raise InputError unless MLflow and its database are installed."""
    if not all(map(find_spec, ("mlflow", "sqlalchemy", "alembic"))):
        raise InputError('tracking needs MLflow. Install it with: pip install ".[mlflow]"')


def create_experiment(uri: str, name: str) -> None:
    """Call this before the folds start: workers that each set up a new database would collide."""
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    if client.get_experiment_by_name(name) is None:
        client.create_experiment(name)


class MlflowBoard:
    """Shows training as a ``Board`` does: the settings, each epoch's metrics, and what was chosen inside the fold."""

    def __init__(self, uri: str, experiment: str, run: str, settings: Mapping[str, Any]) -> None:
        self.handler = MLFlowHandler(
            uri, experiment_name=experiment, run_name=run, experiment_param=flattened(settings)
        )
        self.handler.start(Engine(lambda *_: None))

    def watch(self, trainer: Engine, part: str = "") -> None:
        """``part`` names what is being trained, where that is not the whole network."""
        prefix = f"{part}/" if part else ""
        trainer.add_event_handler(
            Events.EPOCH_COMPLETED, lambda engine: self.log(engine.state.metrics, prefix, engine.state.epoch)
        )

    def finish(self, panels: Panels, shown: Dataset, results: Mapping[str, float], step: int) -> None:
        self.log(results, "result/", step)

    def log(self, metrics: Mapping[str, float], prefix: str = "", step: int = 0) -> None:
        """MLflow takes only some characters in a name."""
        engine = Engine(lambda *_: None)
        engine.state.epoch = step
        for name, value in metrics.items():
            allowed = "".join(letter if letter.isalnum() or letter in "_-. /" else "_" for letter in prefix + name)
            if isinstance(value, int | float) and isfinite(value):
                engine.state.metrics[allowed.replace("²", "2")] = value
        self.handler.epoch_completed(engine)

    def close(self) -> None:
        self.handler.close()
