"""One fold's TensorBoard run."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from matplotlib import colormaps
from matplotlib.figure import Figure
from monai.handlers import TensorBoardStatsHandler
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter
from torch import Tensor
from torch.utils.tensorboard import FileWriter, SummaryWriter
from torch.utils.tensorboard.summary import hparams

from neurobraid.contracts import Panels
from neurobraid.data.dataset import Dataset
from neurobraid.training.engine import FoldTrainer

PICTURE_PIXELS = 256


class _Events(FileWriter):
    """Appends each event at once. TensorBoard's own writer uses a thread, where a full disk prints a traceback."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"events.out.tfevents.{int(time.time())}.neurobraid"
        self.add_event(Event(file_version="brain.Event:2"))

    def get_logdir(self) -> str:
        return str(self.path.parent)

    def add_event(self, event: Any, step: int | None = None, walltime: float | None = None) -> None:
        event.step, event.wall_time = step or 0, walltime or time.time()
        with self.path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())


class _Summaries(SummaryWriter):
    def __init__(self, folder: Path) -> None:
        self.events = _Events(folder)
        super().__init__(str(folder))

    def _get_file_writer(self) -> FileWriter:
        return self.events


class Board:
    """Writes one fold's curves and panels. Nothing that it is given comes from a test fold."""

    def __init__(self, folder: Path, settings: Mapping[str, Any]) -> None:
        self.writer, self.settings = _Summaries(folder), settings

    def watch(self, trainer: FoldTrainer, part: str = "") -> None:
        """Write each epoch's metrics. ``part`` names what is being trained, where that is not the whole network."""

        def write(engine: Engine, writer: SummaryWriter) -> None:
            for tag, value in engine.state.metrics.items():
                named = tag.replace("loss/", f"{part}/") if tag.startswith("loss/") else f"{part}/{tag}"
                writer.add_scalar(named if part else tag, value, engine.state.epoch)

        handler = TensorBoardStatsHandler(self.writer, iteration_log=False, epoch_event_writer=write)
        handler.attach(trainer)
        trainer.add_event_handler(Events.STARTED, handler.epoch_completed)

    def finish(self, panels: Panels, shown: Dataset, results: Mapping[str, float], step: int) -> None:
        """Write the kept network's panels on the ``shown`` training visits, and what was found inside the fold."""
        self.panels(panels, step)
        self.embeddings(panels, shown, step)
        self.results(results)

    def panels(self, panels: Panels, step: int) -> None:
        for title, table in panels.weights.items():
            self.writer.add_figure(title, _bars(title, table), step, close=False)
        for title, values in panels.distributions.items():
            if values.numel():
                self.writer.add_histogram(title, values.float(), step)
        for title, pictures in panels.pictures.items():
            self.writer.add_image(title, _side_by_side(pictures), step, dataformats="HWC")

    def embeddings(self, panels: Panels, shown: Dataset, step: int) -> None:
        points, rows = [], []
        for view, values in panels.embeddings.items():
            present = shown.present.get(view, torch.ones(len(shown), dtype=torch.bool))
            points.append(values.float().cpu()[present])
            labels = shown.outcome.decode(shown.labels[present])["label"].tolist()
            names = [" ".join(label.split()) if isinstance(label, str) else f"{label:.3g}" for label in labels]
            rows += [[view, name, f"{view}, {name}"] for name in names]
        if rows:
            header = ["view", "class", "view and class"]
            self.writer.add_embedding(
                torch.cat(points), rows, global_step=step, tag="embeddings", metadata_header=header
            )

    def results(self, results: Mapping[str, float]) -> None:
        """What was found inside the training fold, beside the settings."""
        metrics = {f"result/{key}": value for key, value in results.items()}
        for summary in hparams(flattened(self.settings), metrics):
            self.writer.events.add_summary(summary)
        for tag, value in metrics.items():
            self.writer.add_scalar(tag, value)


def flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value if isinstance(value, bool | int | float) else str(value)
    return flat


def _bars(title: str, table: Mapping[str, Tensor]) -> Figure:
    figure = Figure(figsize=(5, 2.8), layout="constrained")
    axes, width = figure.subplots(), 0.8 / len(table)
    bars = [
        axes.bar(np.arange(len(row)) + 0.6 + (number + 0.5) * width, row.float().cpu().numpy(), width)
        for number, row in enumerate(table.values())
    ]
    axes.set(title=title, ylabel="share", xticks=np.arange(len(bars[0])) + 1)
    axes.legend([group[0] for group in bars], list(table), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def _side_by_side(pictures: Tensor) -> np.ndarray:
    values = pictures.float().cpu().numpy()
    low, high = np.percentile(values[0], [1, 99])
    coloured = colormaps["viridis"]((values - low) / max(high - low, 1e-9))[..., :3]
    zoom = max(1, PICTURE_PIXELS // values.shape[1])
    enlarged = coloured.repeat(zoom, 1).repeat(zoom, 2)
    return np.concatenate(np.pad(enlarged, ((0, 0), (0, 0), (4, 4), (0, 0)), constant_values=1), axis=1)
