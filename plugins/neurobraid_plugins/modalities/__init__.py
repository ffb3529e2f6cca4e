"""The built-in modalities."""

from collections.abc import Mapping

from neurobraid.contracts import Modality
from neurobraid.hookspecs import hookimpl
from neurobraid_plugins.modalities.asl import Asl
from neurobraid_plugins.modalities.bold import Bold
from neurobraid_plugins.modalities.freesurfer import FreeSurfer
from neurobraid_plugins.modalities.image import Picture
from neurobraid_plugins.modalities.matrix import Matrix
from neurobraid_plugins.modalities.pet import Pet
from neurobraid_plugins.modalities.spect import Spect
from neurobraid_plugins.modalities.t1 import T1
from neurobraid_plugins.modalities.tabular import Tabular


@hookimpl
def neurobraid_modalities() -> Mapping[str, type[Modality]]:
    """Offer each under the name that a view's ``modality`` uses."""
    return {
        "pet": Pet,
        "asl": Asl,
        "bold": Bold,
        "image": Picture,
        "matrix": Matrix,
        "tabular": Tabular,
        "spect": Spect,
        "t1": T1,
        "freesurfer": FreeSurfer,
    }
