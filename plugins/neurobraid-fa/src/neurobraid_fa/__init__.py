"""Diffusion fractional anisotropy maps for neurobraid."""

from monai.data import MetaTensor
from monai.transforms import Compose, Transform
from pydantic import Field

from neurobraid import quality
from neurobraid.contracts import Kind, Modality, dictionary_version
from neurobraid.errors import InputError
from neurobraid.hookspecs import hookimpl
from neurobraid.imaging import ReadVolume

HIGHEST = 1.5**0.5 + 1e-3
"""A tensor fit with negative eigenvalues can give up to the root of 3/2."""


class MaskAnisotropy(Transform):
    """Check an FA map (1, X, Y, Z), cap it at 1, and put NaN where it is at or below ``floor``.

    Raises:
        InputError: The values are not those of FA.
    """

    def __init__(self, floor: float = 0.0) -> None:
        self.floor = floor

    def __call__(self, fa: MetaTensor) -> MetaTensor:
        fa = fa.nan_to_num()
        if fa.min() < -0.01 or not self.floor < fa.max() <= HIGHEST:
            raise InputError(
                f"the values run from {float(fa.min()):.3g} to {float(fa.max()):.3g}, but FA lies between 0 and 1, "
                f"with some above the floor of {self.floor}. Give the unscaled FA map."
            )
        quality.measure("Mean FA", float(fa[fa > 0].mean()), low=0.15, high=0.6)
        return fa.clamp(max=1).masked_fill(fa <= self.floor, float("nan"))


MaskAnisotropyd = dictionary_version(MaskAnisotropy)


class Anisotropy(Modality):
    """A fractional anisotropy (FA) map from diffusion MRI, as FSL, MRtrix, DIPY and QSIRecon write it."""

    kind = Kind.VOLUME
    patterns = ("sub-*_FA.nii*", "sub-*_fa.nii*", "sub-*_param-fa_*dwimap.nii*")
    default_connectome = "kl"

    floor: float = Field(0.0, ge=0, lt=1)
    """Voxels at or below this FA are left out: 0 drops the background, and 0.2 keeps mostly white matter."""

    def transform(self) -> Compose:
        return Compose([ReadVolume(), MaskAnisotropy(self.floor)])


@hookimpl
def neurobraid_modalities() -> dict[str, type[Modality]]:
    return {"fa": Anisotropy}
