"""The built-in losses."""

from collections.abc import Mapping

from neurobraid.contracts import Loss
from neurobraid.hookspecs import hookimpl
from neurobraid_plugins.losses.alignment import Alignment
from neurobraid_plugins.losses.classification import Classification, CrossEntropy
from neurobraid_plugins.losses.reconstruction import Reconstruction
from neurobraid_plugins.losses.similarity import Contrastive, Diagonal


@hookimpl
def neurobraid_losses() -> Mapping[str, type[Loss]]:
    """By the name that a study uses."""
    return {
        "cross_entropy": CrossEntropy,
        "classification": Classification,
        "alignment": Alignment,
        "reconstruction": Reconstruction,
        "contrastive": Contrastive,
        "diagonal": Diagonal,
    }
