"""ANTsPy as a peer, on one thread. It is not a dependency: ``pip install antspyx`` to run these benchmarks."""

import os
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
from nibabel.affines import voxel_sizes


def load_ants() -> Any:
    """The package. Where it is missing, the benchmark says so and ends."""
    if find_spec("ants") is None:
        print("| Registration | skipped: pip install antspyx | | |")
        sys.exit()
    os.environ.update(ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS="1", ANTS_RANDOM_SEED="1")
    import ants

    return ants


def as_ants(voxels: np.ndarray, affine: np.ndarray) -> Any:
    """Every image is given RAS coordinates, so the transforms between them need no conversion from LPS."""
    sizes = voxel_sizes(affine)
    return load_ants().from_numpy(np.asarray(voxels, "f4"), tuple(affine[:3, 3]), tuple(sizes), affine[:3, :3] / sizes)


def cpu_seconds(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return work(*arguments), time.process_time() - start
