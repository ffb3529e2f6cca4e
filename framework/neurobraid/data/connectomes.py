"""Any installed connectome builder, as a MONAI transform."""

from typing import Any

import torch
from monai.data import MetaTensor
from monai.transforms import Transform
from torch import Tensor

from neurobraid.contracts import Connectome, dictionary_version
from neurobraid.errors import InputError
from neurobraid.host import installed


class BuildConnectome(Transform):
    """From a time series (T, R), or from each region's voxels (samples, R), to the (R, R) matrix.

    Args:
        connectome: A builder, or its name, such as ``pearson`` or ``kl``.
        settings: Of the named builder.

    Raises:
        InputError: If there is no such builder, or it gives no finite matrix.

    >>> BuildConnectome("pearson")(torch.tensor([[0.0, 2], [1, 1], [2, 0]])).as_tensor().round()
    tensor([[ 1., -1.],
            [-1.,  1.]])
    """

    def __init__(self, connectome: str | Connectome, **settings: Any) -> None:
        named = isinstance(connectome, str)
        self.builder: Any = installed().create(Connectome, str(connectome), settings) if named else connectome

    def __call__(self, data: Tensor) -> MetaTensor:
        values, regions = MetaTensor(data), data.shape[1]
        matrix = torch.as_tensor(self.builder.build(values.as_tensor()))
        if matrix.shape != (regions, regions) or not matrix.isfinite().all():
            raise InputError(
                f"the connectome builder {type(self.builder).__name__} did not give a finite {regions} x {regions} "
                "matrix. Run neurobraid.testing.check_connectome on the plugin."
            )
        return MetaTensor(matrix.float(), meta={"names": list(values.meta.get("names", ()))})


BuildConnectomed = dictionary_version(BuildConnectome)
