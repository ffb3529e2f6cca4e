"""The built-in connectomes."""

from collections.abc import Mapping

from neurobraid.contracts import Connectome
from neurobraid.hookspecs import hookimpl
from neurobraid_plugins.connectomes.correlation import Partial, Pearson, Tangent
from neurobraid_plugins.connectomes.divergence import JensenShannon, KullbackLeibler


@hookimpl
def neurobraid_connectomes() -> Mapping[str, type[Connectome]]:
    """By the name that a study uses."""
    return {
        "pearson": Pearson,
        "partial": Partial,
        "tangent": Tangent,
        "js": JensenShannon,
        "kl": KullbackLeibler,
    }
