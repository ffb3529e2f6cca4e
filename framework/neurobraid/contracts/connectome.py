"""A connectome builder turns one visit's regional values into a matrix."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from torch import Tensor

from neurobraid.contracts.fitted import Step
from neurobraid.contracts.form import Form
from neurobraid.contracts.modality import Kind
from neurobraid.contracts.plugin import Plugin


class Connectome(Plugin):
    """Subclass this, set ``accepts`` and write ``build``."""

    accepts: ClassVar[Kind]
    """``Kind.SERIES`` or ``Kind.VOLUME``."""
    scale_free: ClassVar[bool] = False
    """Whether multiplying the whole input by a positive number leaves the matrix as it is."""

    @abstractmethod
    def build(self, values: Tensor) -> Tensor:
        """From (samples, R) to a finite (R, R).

        The samples are time points for a series. For a volume they are each region's voxels, padded at the end with
        NaN. A region may be constant or all NaN: by convention its row is then 0, with 1 on the diagonal.
        """

    def step(self) -> Step | None:
        """A new step that is fitted on each training fold and applied after ``build``, if the builder needs one."""
        return None

    def forms(self) -> Mapping[str, Form]:
        """Other forms of the view, by name, for models that try several."""
        return {}

    def methods(self) -> str:
        """How the matrix was built, in prose for a paper. Cite with [@key], for a key of ``citations``."""
        return ""
