"""The ``pet`` modality and its settings."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from monai.transforms import Compose, Transform
from pydantic import Field, field_validator, model_validator

from neurobraid.contracts import Found, Kind, Modality
from neurobraid.imaging import bids
from neurobraid.imaging.reading import AxisCodes, sources_of
from neurobraid.quality import Record
from neurobraid_plugins.modalities.exports import find_dicom, with_dicom
from neurobraid_plugins.modalities.pet import layout
from neurobraid_plugins.modalities.pet.methods import CITATIONS, pet_methods
from neurobraid_plugins.modalities.pet.reference import WHOLE_BRAIN, is_mask
from neurobraid_plugins.modalities.pet.scanner import is_corrected
from neurobraid_plugins.modalities.pet.sidecar import weight_tables
from neurobraid_plugins.modalities.pet.transforms import AverageFrames, ReadPet, ToSuv, ToSuvr


class Pet(Modality):
    """PET as SUVbw or SUVR, from DICOM, NIfTI, ECAT, Analyze or MGH. A dynamic scan is realigned and averaged."""

    kind = Kind.VOLUME
    default_connectome = "kl"
    takes_anatomy = True
    version = 2
    citations = CITATIONS

    units: Literal["suvbw", "suvr"] = "suvbw"
    """SUV by body weight, or the ratio to a reference region, which needs neither dose nor weight."""
    reference: tuple[str, ...] = Field(WHOLE_BRAIN, min_length=1)
    """For SUVR: brain, cerebellum, pons, a region of the atlas, or a mask in its space. A list is their union."""
    series: str | None = None
    """The number, description or UID of the series to read, where a folder holds several."""
    window_min: tuple[float, float] | None = None
    """Average only the frames whose middles lie from and to these minutes after injection. By default, all."""
    correct_motion: bool = True
    """Realign the frames of a dynamic scan before they are averaged."""
    orientation: AxisCodes = None
    """For files that cannot say which side is left, such as Analyze: where the stored axes point, as in LAS."""

    @field_validator("units", mode="before")
    @classmethod
    def _any_case(cls, given: Any) -> Any:
        return given.lower() if isinstance(given, str) else given

    @field_validator("reference", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return (str(given),) if isinstance(given, str | Path) else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.reference != WHOLE_BRAIN and self.units != "suvr":
            raise ValueError('"reference" is used only for SUVR, so set units: suvr too')
        if self.window_min and self.window_min[0] >= self.window_min[1]:
            raise ValueError('"window_min" should be a start and a later end, such as [30, 60]')
        return self

    def transform(self) -> Compose:
        context = self.context
        steps: list[Transform] = [
            ReadPet(self.series, self.window_min, self.orientation),
            AverageFrames(self.correct_motion),
            ToSuv(required=self.units == "suvbw" and not context.scale_free),
        ]
        if self.units == "suvr":
            placing = context.atlas, context.register, context.anatomy, context.cache_dir
            steps.append(ToSuvr(self.reference, *placing, self.orientation))
        return Compose(steps)

    def sources(self, path: Path) -> Iterable[Path]:
        files = sources_of(path, "PT")
        if bids.is_volume(path) and any(file.suffix.lower() in (".json", ".v") for file in files):
            files += weight_tables(path)
        masks = [Path(part).expanduser() for part in self.reference if is_mask(part)]
        return [*files, *(file for mask in masks for file in bids.volume_files(mask))]

    def methods(self, records: Sequence[Record] = ()) -> str:
        return pet_methods(self, records)

    @classmethod
    def find(cls, files: Sequence[Path]) -> Iterable[Found]:
        return with_dicom(layout.find_images(files), find_dicom(files, "PT", is_corrected, layout.series_traits))
