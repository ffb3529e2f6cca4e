"""The ``spect`` modality."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from monai.transforms import Compose, Transform
from pydantic import Field

from neurobraid.contracts import Found, Kind, Modality
from neurobraid.errors import InputError
from neurobraid.imaging import bids
from neurobraid.imaging.dicom import files_of
from neurobraid.imaging.reading import AxisCodes
from neurobraid.quality import Record
from neurobraid_plugins.modalities.exports import find_dicom, with_dicom
from neurobraid_plugins.modalities.spect.nm import is_reconstruction
from neurobraid_plugins.modalities.spect.transforms import (
    BY_ANATOMY,
    BY_TEMPLATE,
    DivideByOccipital,
    FindStriata,
    ReadSpect,
    ToBindingRatios,
    ToSlab,
)

KINDS = {"slab": Kind.IMAGE, "sbr": Kind.VECTOR, "ratio": Kind.VOLUME, "volume": Kind.VOLUME}
SPECT_NAME = re.compile(r"(^|[_ ])spect$|dat[-_ ]?(scan|spect)(?!.*mask)", re.IGNORECASE)
"""As in ``sub-01_spect``, and in PPMI's ``Reconstructed_DaTSCAN``."""


class Spect(Modality):
    """Dopamine transporter SPECT, from reconstructed NM DICOM or a volume such as NIfTI.

    It gives an axial slab through the striata, twelve DaTQUANT-style binding ratios, or the whole volume.
    """

    kind = Kind.IMAGE
    takes_anatomy = True
    version = 2

    output: Literal["slab", "sbr", "ratio", "volume"] = "slab"
    """An image (1, size, size), twelve ratios, the volume as multiples of the occipital mean, or the bare counts."""
    size: int = Field(64, ge=16, le=512)
    """The side of the slab in pixels. It spans 208 mm."""
    thickness_mm: float = Field(16.0, gt=0, le=60)
    """Of the slab."""
    ceiling: float = Field(6.0, gt=1)
    """The multiple of the occipital mean that is white in the slab. It is fixed, so that lost binding looks dim."""
    series: str | None = None
    """The number, description or UID of the DICOM series, where an export has several reconstructions."""
    orientation: AxisCodes = None
    """For files that cannot say which side is left, such as Analyze: where the stored axes point, as in LAS."""

    def _output(self) -> str:
        """Counts depend on the dose and the camera, so a model that is given the whole volume gets the ratio."""
        if self.context.voxel_mm is None:
            return self.output
        if self.output == "sbr":
            raise InputError('"voxel_mm" keeps the whole volume, but "output" asks for twelve ratios. Leave one out.')
        return "ratio"

    def output_kind(self) -> Kind:
        return KINDS[self._output()]

    def transform(self) -> Compose:
        context, output = self.context, self._output()
        steps: list[Transform] = [ReadSpect(orientation=self.orientation, series=self.series)]
        if output != "volume" or context.atlas is not None:
            atlas = context.atlas if output == "volume" else None
            steps.append(
                FindStriata(
                    register=context.register, anatomy=context.anatomy, cache_dir=context.cache_dir, atlas=atlas
                )
            )
        if output != "volume":
            steps.append(DivideByOccipital())
        if output == "slab":
            steps.append(ToSlab(size=self.size, thickness_mm=self.thickness_mm, ceiling=self.ceiling))
        elif output == "sbr":
            steps.append(ToBindingRatios())
        return Compose(steps)

    def sources(self, path: Path) -> Iterable[Path]:
        return bids.volume_files(path) if bids.is_volume(path) else files_of(path, "NM")

    @classmethod
    def find(cls, files: Sequence[Path]) -> Iterable[Found]:
        converted = []
        for file in bids.volumes(files):
            download = bids.loni_folders(file)
            if SPECT_NAME.search(bids.stem(file)) or (download and SPECT_NAME.search(download.description)):
                subject, visit = bids.subject_and_visit(file)
                converted.append(Found(subject, (file,), visit, download.day if download else None))
        return with_dicom(converted, find_dicom(files, "NM", usable=is_reconstruction))

    def methods(self, records: Sequence[Record] = ()) -> str:
        sentences = ["Dopamine transporter SPECT had been reconstructed beforehand."]
        count = sum(BY_TEMPLATE in record.notes for record in records)
        if count:
            share = "" if count == len(records) else f" ({count} of {len(records)} scans)"
            sentences.append(
                "Scans were registered to a template in MNI space by an affine map, and the striata were then located "
                f"by translation alone{share}."
            )
        if count or any(BY_ANATOMY in record.notes for record in records):
            sentences.append("No deformation was fitted to the uptake itself.")
        output = self._output()
        if output != "volume":
            sentences.append("Counts were divided by their mean in an occipital reference region.")
        if output == "slab":
            sentences.append(
                f"An axial slab of {self.thickness_mm:g} mm through the striata was averaged into an image of "
                f"{self.size} by {self.size} pixels, clipped at {self.ceiling:g} times the reference."
            )
        elif output == "sbr":
            sentences.append(
                "In geometric regions, specific binding ratios were computed for the striatum, caudate, and anterior "
                "and posterior putamen on each side, with putamen-to-caudate ratios and left-right asymmetries. "
                "There was no partial-volume correction."
            )
        return " ".join(sentences)
