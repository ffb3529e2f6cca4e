"""The targets of a bundle's configs: thin callers of the Python API. Bad input ends the program with one line."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import neurobraid
from neurobraid.errors import InputError, exiting

if TYPE_CHECKING:
    from neurobraid.study.predictor import Predictor


def train() -> None:
    """Run the ``study`` of the config that MONAI is running."""
    with exiting():
        from neurobraid.study.config import StudyConfig
        from neurobraid.workflows import guard

        settings, root = guard.running_settings(StudyConfig.model_fields)
        study = neurobraid.Study(**settings)
        study.source = root
        study.run(_output_dir(settings))


def infer() -> None:
    """Score a cohort table with the trained bundle whose config MONAI is running."""
    with exiting():
        _score()


def evaluate() -> None:
    """As ``infer``, for a table that must have labels: an external validation."""
    with exiting():
        if not (_score() / "metrics.json").is_file():
            raise InputError(
                "the table has no labelled visit that the bundle was not trained on, so there are predictions but no "
                'validation. Give new people, and name their column with "label".'
            )


def network(bundle_root: str | None = None) -> Predictor:
    """A trained bundle's ``network_def``, with its weights.

    Args:
        bundle_root: Its folder. By default that of the running config, or else the working folder.
    """
    from neurobraid.workflows import guard

    return neurobraid.load(bundle_root or guard.running_root() or ".")


def _score() -> Path:
    from neurobraid.study.config import ScoringConfig
    from neurobraid.workflows import guard

    settings, root = guard.running_settings(ScoringConfig.model_fields)
    output_dir = ScoringConfig.configure(settings).output_dir or _output_dir(settings)
    neurobraid.load(root).predict(settings.pop("cohort"), **settings)
    return Path(output_dir)


def _output_dir(settings: dict[str, Any]) -> str:
    if settings.get("output_dir") is None:
        raise InputError('"output_dir" is needed. Give a folder for the results, as in --output_dir runs/a.')
    return str(settings["output_dir"])
