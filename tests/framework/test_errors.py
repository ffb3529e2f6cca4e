import errno

import numpy as np
import pytest
import torch
from monai.transforms import Compose

from neurobraid.errors import OUT_OF_MEMORY, exiting


def refused_by_the_system(_):
    raise OSError(errno.ENOMEM, "Cannot allocate memory")


@pytest.mark.parametrize("step", [lambda _: np.empty(2**55), lambda _: torch.empty(2**55), refused_by_the_system])
@pytest.mark.parametrize("wrap", [lambda step: step, lambda step: Compose([Compose([step])])])
def test_running_out_of_memory_is_one_line_even_inside_a_transform(step, wrap):
    with pytest.raises(SystemExit) as stop, exiting():
        wrap(step)("scan")
    assert str(stop.value) == f"error: {OUT_OF_MEMORY}"


def test_a_bug_inside_a_transform_keeps_its_traceback():
    with pytest.raises(RuntimeError), exiting():
        Compose([lambda _: 1 / 0])("scan")
