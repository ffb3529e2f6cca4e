"""The targets of a bundle's configs. Each imports its work when it runs, so that scoring never loads training's."""

from typing import TYPE_CHECKING

from neurobraid.errors import exiting

if TYPE_CHECKING:
    from neurobraid.bundle.loading import Predictor


def train() -> None:
    """Cross-validate a study, then fit it on everyone and write the trained bundle."""
    with exiting():
        from neurobraid.workflows import monai_config
        from neurobraid.workflows.config import TrainConfig
        from neurobraid.workflows.training import run_study

        config, root = monai_config.read(TrainConfig)
        run_study(config, root)


def infer() -> None:
    """Score a cohort table with the trained bundle whose config is running."""
    with exiting():
        from neurobraid.workflows import monai_config
        from neurobraid.workflows.config import InferenceConfig
        from neurobraid.workflows.inference import run_inference

        config, root = monai_config.read(InferenceConfig)
        run_inference(config, root)


def network() -> "Predictor":
    """The running bundle's ``network_def``, with its weights."""
    from neurobraid.bundle.loading import load_bundle
    from neurobraid.workflows import monai_config

    return load_bundle(monai_config.bundle_root(monai_config.running())).predictor
