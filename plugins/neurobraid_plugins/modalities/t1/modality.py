"""The ``t1`` modality."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from monai.transforms import Compose, Transform
from pydantic import Field

from neurobraid.contracts import Found, Kind, Modality
from neurobraid.imaging.anatomy import ReadT1, SegmentT1, is_t1_series, t1_files
from neurobraid.imaging.geometry import AxisCodes
from neurobraid.imaging.methods import CITATIONS
from neurobraid.quality import Record
from neurobraid_plugins.modalities.exports import find_dicom, with_dicom
from neurobraid_plugins.modalities.t1.layout import find_images
from neurobraid_plugins.modalities.t1.morphometry import ToCorrectedImage, ToGreyDensity, ToRegionalVolumes

USUAL_BLUR_MM = 8.0


class T1(Modality):
    """A T1-weighted scan, from NIfTI, MGH, BIDS, sMRIPrep or DICOM, with or without its skull.

    It is corrected for bias, masked, segmented and warped to MNI space. It gives the corrected image, a map of
    grey matter, or regional volumes with head size.
    """

    kind = Kind.VOLUME
    default_connectome = "kl"
    is_anatomy = True
    citations = CITATIONS

    output: Literal["image", "grey", "volumes"] = "image"
    """The brain's image, with white matter at 1; grey-matter density; or regional volumes in mL."""
    deformable: bool = True
    """False registers by an affine map alone."""
    modulated: bool = True
    """For grey-matter density: keep each place's volume, by multiplying with the warp's change of volume."""
    fwhm_mm: float | None = Field(None, ge=0, le=20)
    """A Gaussian blur. By default it is 8 mm from a voxel_mm of 2 up, and otherwise there is none."""
    series: str | None = None
    """The number or description of the DICOM series, where a folder holds several T1-weighted ones."""
    orientation: AxisCodes = None
    """For files that cannot say which side is left, such as Analyze: where the stored axes point, as in LAS."""

    def output_kind(self) -> Kind:
        return Kind.VECTOR if self.output == "volumes" else Kind.VOLUME

    def transform(self) -> Compose:
        context = self.context
        measures: dict[str, Transform] = {
            "image": ToCorrectedImage(self._blur_mm),
            "grey": ToGreyDensity(self.modulated, self._blur_mm),
            "volumes": ToRegionalVolumes(context.atlas),
        }
        segment = SegmentT1(self.deformable, context.register, context.cache_dir)
        return Compose([ReadT1(self.orientation, self.series), segment, measures[self.output]])

    def sources(self, path: Path) -> Iterable[Path]:
        return t1_files(path)

    @classmethod
    def find(cls, files: Sequence[Path]) -> Iterable[Found]:
        return with_dicom(find_images(files), find_dicom(files, "MR", is_t1_series))

    def methods(self, records: Sequence[Record] = ()) -> str:
        sentences = [
            "T1-weighted scans were corrected for intensity bias with a three-tissue mixture model [@vanleemput1999]."
        ]
        if self.context.register is not False:
            warp = ", followed by diffeomorphic demons [@vercauteren2009]" if self.deformable else ""
            sentences.append(f"They were registered to the ICBM 2009a template [@fonov2011] by an affine map{warp}.")
        sentences.append(
            "The template's brain served as the mask, and each voxel's tissue fractions were estimated from its "
            "intensity."
        )
        preprocessed = sum(any("sMRIPrep" in note for note in record.notes) for record in records)
        if preprocessed:
            sentences.append(
                f"For {preprocessed} of {len(records)} scans, the mask, tissue maps and warp that sMRIPrep had made "
                "[@esteban2019] were used instead, where present."
            )
        return " ".join([*sentences, self._measured()])

    @property
    def _blur_mm(self) -> float:
        """No warp matches every fold, so voxels are compared after a blur, as in voxel-based morphometry."""
        if self.fwhm_mm is not None:
            return self.fwhm_mm
        return USUAL_BLUR_MM if (self.context.voxel_mm or 0) >= 2 else 0.0

    def _measured(self) -> str:
        if self.output == "volumes":
            return "Regional volumes were measured in each person's own space, with the intracranial volume."
        blur = f", and smoothed with a Gaussian of {self._blur_mm:g} mm FWHM" if self._blur_mm else ""
        if self.output == "image":
            return f"Intensities were scaled to the level of white matter{blur}."
        modulation = ", modulated by the Jacobian determinant" if self.modulated else ""
        return f"Grey-matter maps were resampled to MNI space{modulation}{blur}."
