"""One fold's TensorBoard run."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from matplotlib.figure import Figure
from monai.handlers import TensorBoardStatsHandler
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter
from torch import Tensor
from torch.utils.tensorboard import FileWriter, SummaryWriter
from torch.utils.tensorboard.summary import hparams

from neurobraid.contracts import Panels, Shape
from neurobraid.data.dataset import Dataset
from neurobraid.training.engine import FoldTrainer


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
    """Writes one fold's curves and panels. Nothing that it is given comes from a test fold.

    Args:
        folder: The run's own folder, whose name TensorBoard shows.
        settings: For the table of hyperparameters.
    """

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
        """Write the kept network's panels on the ``shown`` training visits, and what was found inside the fold.

        ``step`` is the epoch whose weights were kept.
        """
        for title, table in panels.weights.items():
            self.writer.add_figure(title, _bars(title, table), step, close=False)
        for title, values in panels.distributions.items():
            if values.numel():
                self.writer.add_histogram(title, values.float(), step)
        for title, pictures in panels.pictures.items():
            shape = shown.shapes.get(title.rpartition("/")[2])
            self.writer.add_figure(title, _side_by_side(title, pictures, shape), step, close=False)
        self._write_embeddings(panels, shown, step)
        scalars = {f"result/{key}": value for key, value in results.items()}
        for summary in hparams(flattened(self.settings), scalars):
            self.writer.events.add_summary(summary)
        for member, figures in panels.members.items():
            scalars |= {f"member {key}/{member}": float(value) for key, value in figures.items()}
        for tag, value in scalars.items():
            self.writer.add_scalar(tag, value, step)

    def _write_embeddings(self, panels: Panels, shown: Dataset, step: int) -> None:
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
    """A group of bars for each column of the table, with a colour for each row."""
    figure = Figure(figsize=(5, 2.8), layout="constrained")
    axes, width = figure.subplots(), 0.8 / len(table)
    bars = [
        axes.bar(np.arange(len(row)) + 0.6 + (number + 0.5) * width, row.float().cpu().numpy(), width)
        for number, row in enumerate(table.values())
    ]
    axes.set_title(title.replace("/", ": "), parse_math=False)
    axes.set_xlabel(f"{title.partition('/')[0]}, by number", parse_math=False)
    axes.set(ylabel="Share", xticks=np.arange(len(bars[0])) + 1)
    legend = figure.legend([group[0] for group in bars], list(table), loc="outside right upper", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _side_by_side(title: str, pictures: Tensor, shape: Shape | None) -> Figure:
    """Pictures (n, H, W) on the first one's scale. As on the pages, the patient's left is on the left."""
    values, sides = pictures.float().cpu().numpy(), tuple(shape.sides or ()) if shape else ()
    if sides == ("R", "L"):
        values, sides = values[..., ::-1], ("L", "R")
    low, high = np.percentile(values[0], [1, 99])
    figure = Figure(figsize=(1.4 + 2.4 * len(values), 3), layout="compressed")
    panes = figure.subplots(1, len(values), sharey=True, squeeze=False)[0]
    for axes, picture in zip(panes, values, strict=True):
        drawn = axes.imshow(picture, vmin=low, vmax=max(high, low + 1e-9), interpolation="nearest")
        axes.set_xlabel("Column")
        for letter, side in zip(sides, ("left", "right"), strict=False):
            axes.set_title(letter, loc=side)
    panes[0].set_ylabel("Row")
    figure.colorbar(drawn, ax=panes, label="Value")
    figure.suptitle(title.replace("/", ": "), parse_math=False)
    return figure
