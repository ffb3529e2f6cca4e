"""From brain scans and a spreadsheet to a cross-validated result and a MONAI bundle.

Importing MONAI takes seconds, so each name here is imported when it is first used.
"""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neurobraid.errors import InputError

if TYPE_CHECKING:
    from monai.data import MetaTensor

    from neurobraid.study.predictor import Predictor
    from neurobraid.study.scikit import Classifier, Regressor
    from neurobraid.study.study import Study

__all__ = ["Classifier", "InputError", "Regressor", "Study", "extract", "load"]

_MODULES = {"Study": "study.study", "Classifier": "study.scikit", "Regressor": "study.scikit"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'neurobraid' has no attribute '{name}'")
    return getattr(import_module(f"neurobraid.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


def load(bundle: str | Path) -> Predictor:
    """Open a trained bundle, to score new visits with ``predict(table)``.

    Args:
        bundle: Its folder, or that of the run that wrote it. A bundle is code: load only those that you trust.

    Raises:
        InputError: If it is no trained bundle, is damaged or too new, or needs a plugin that is not installed.
    """
    from neurobraid.bundle.loading import load_bundle
    from neurobraid.study.predictor import Predictor

    return Predictor(load_bundle(Path(bundle).expanduser()))


def extract(
    modality: str, source: Any, *, atlas: Any = None, connectome: str | None = None, **settings: Any
) -> MetaTensor:
    """Turn one scan into a quantified image, regional values or a connectome.

    Args:
        modality: Such as ``pet``, ``bold`` or ``matrix``.
        source: A path, a NumPy array or a nibabel image; or a list of them, for several runs.
        atlas: A name, a label image's path, or a list of them.
        connectome: A builder, such as ``kl`` or ``pearson``.
        settings: The other keys of a view, such as ``register`` and ``voxel_mm``, and the modality's own settings.
            ``anatomy`` is the T1 scan itself.

    Returns:
        With no atlas, a volume (1, X, Y, Z) on its own grid, with an RAS affine. With an atlas, regional means (R,)
        or (T, R). With a connectome too, the (R, R) matrix.

    Raises:
        InputError: If a setting is wrong, or the scan cannot be read.

    Example:
        >>> import numpy as np
        >>> series = np.random.default_rng(0).normal(size=(100, 5))
        >>> tuple(extract("bold", series, connectome="pearson").shape)
        (5, 5)
    """
    from neurobraid.data.scan import extract_scan

    return extract_scan(modality, source, atlas=atlas, connectome=connectome, **settings)
