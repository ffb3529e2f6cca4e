import io
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from neurobraid.contracts import Kind, Panels, Shape
from neurobraid.training.board import Board


def read_back(panels, folder, shapes=None):
    Board(folder, {"model": {"name": "braid"}}).finish(panels, SimpleNamespace(shapes=shapes or {}), {"epochs": 7}, 7)
    return EventAccumulator(str(folder)).Reload()


def test_the_kept_models_panels_are_written_at_its_epoch(tmp_path):
    weights = {"Expert weights/$1^$": {"_pet$^$": torch.tensor([0.2, 0.8])}}
    events = read_back(Panels(weights=weights, members={"ridge": {"weight": 0.75}}), tmp_path)
    assert [(one.step, one.value) for one in events.Scalars("member weight/ridge")] == [(7, 0.75)]
    assert [one.step for one in events.Images("Expert weights/$1^$")] == [7]


@pytest.mark.parametrize("sides", [("R", "L"), ("L", "R")])
def test_a_picture_has_the_patients_left_on_the_left(sides, tmp_path):
    left = torch.zeros(1, 8, 8)
    left[..., slice(0, 4) if sides[0] == "L" else slice(4, 8)] = 1
    shapes = {"dat": Shape(Kind.IMAGE, (1, 8, 8), sides=sides)}
    event = read_back(Panels(pictures={"Input/dat": left}), tmp_path, shapes).Images("Input/dat")[0]
    row = np.asarray(Image.open(io.BytesIO(event.encoded_image_string)))[event.height // 2, :, :3]
    bright, dark = (np.flatnonzero((row == colour).all(axis=1)) for colour in ((253, 231, 36), (68, 1, 84)))
    assert bright.mean() < dark.mean()
