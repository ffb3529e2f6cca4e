"""The ``image`` modality."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from monai.transforms import Compose
from pydantic import Field, field_validator

from neurobraid.contracts import Kind, Modality
from neurobraid.imaging import bids
from neurobraid.imaging.reading import AxisCodes
from neurobraid.quality import Record
from neurobraid_plugins.modalities.image.formats import SLICED
from neurobraid_plugins.modalities.image.transforms import OWN_EXTREMES, FitPicture, ReadPicture


class Picture(Modality):
    """A PNG, JPEG, TIFF, single DICOM image, array or slice of a volume, as (C, size, size) from 0 to 1.

    The picture is turned upright, scaled to fit and padded with black, so its proportions are kept.
    """

    kind = Kind.IMAGE

    size: int = Field(128, ge=8, le=2048)
    """The side of the result, in pixels."""
    colour: bool = False
    """Give three channels. Otherwise colour is turned to grey."""
    window: tuple[float, float] | None = None
    """The values that become black and white, the same for all visits. By default each file's format decides."""
    slice_at: float = Field(0.5, ge=0, le=1)
    """Which axial slice of a volume to take, from 0 (lowest) to 1 (highest)."""
    orientation: AxisCodes = None
    """For files that cannot say which side is left, such as Analyze: where the stored axes point, as in LAS."""

    @field_validator("window")
    @classmethod
    def _rises(cls, window: tuple[float, float] | None) -> tuple[float, float] | None:
        if window and window[0] >= window[1]:
            raise ValueError("it should be [black, white], with the lower value first")
        return window

    def transform(self) -> Compose:
        read = ReadPicture(window=self.window, slice_at=self.slice_at, orientation=self.orientation)
        return Compose([read, FitPicture(size=self.size, colour=self.colour)])

    def sources(self, path: Path) -> Iterable[Path]:
        return bids.volume_files(path) if bids.is_volume(path) else [path]

    def methods(self, records: Sequence[Record] = ()) -> str:
        sentences = []
        if any(SLICED in record.notes for record in records):
            sentences.append(f"From each volume, the axial slice at {self.slice_at:.0%} of its height was taken.")
        stretched = sum(OWN_EXTREMES in record.notes for record in records)
        if self.window:
            scale = f"with a fixed window of {self.window[0]:g} to {self.window[1]:g}"
        elif stretched and stretched == len(records):
            scale = "by each image's own extremes"
        else:
            scale = "by each file's display range" + (", or its extremes where it gave none" if stretched else "")
        sentences.append(
            f"Intensities were scaled from 0 to 1 {scale}. Images were resized to fit {self.size} by {self.size} "
            f"pixels, in {'colour' if self.colour else 'greyscale'}, and padded to keep their proportions."
        )
        return " ".join(sentences)
