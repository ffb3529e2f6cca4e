"""The ``asl`` modality: a labelled series or a ready map, to blood flow in mL/100 g/min."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from monai.transforms import Compose, Transform
from pydantic import Field

from neurobraid.contracts import Found, Kind, Modality
from neurobraid.imaging.reading import AxisCodes
from neurobraid.quality import Record
from neurobraid_plugins.modalities.asl import layout
from neurobraid_plugins.modalities.asl.methods import CITATIONS, describe
from neurobraid_plugins.modalities.asl.transforms import ReadAsl, RegisterCbf, ToCbf


class Asl(Modality):
    """Cerebral blood flow in mL/100 g/min, from ASL-BIDS (PCASL, CASL, PASL; one delay or several) or a CBF map."""

    kind = Kind.VOLUME
    default_connectome = "kl"
    takes_anatomy = True
    version = 2
    citations = CITATIONS

    m0_fwhm_mm: float = Field(5.0, ge=0, le=30)
    """The width of the Gaussian that smooths M0. 0 switches smoothing off."""
    m0_scale: float = Field(1.0, gt=0)
    """Multiplies M0, where the scanner stored it on another scale than the series."""
    labeling_efficiency: float | None = Field(None, gt=0, le=1)
    """Replaces the sidecar's or the usual value, and includes any loss to background suppression."""
    blood_t1_s: float | None = Field(None, gt=0.5, le=4)
    """Replaces the usual T1 of arterial blood at the scanner's field strength."""
    tissue_t1_s: float | None = Field(None, gt=0, le=4)
    """Replaces the usual T1 of grey matter, with which an M0 is corrected for a repetition time under 5 s."""
    partition_ml_per_g: float = Field(0.9, gt=0, le=2)
    """The brain-blood partition coefficient, lambda."""
    realign: bool = True
    """Undo the head's motion between the control, label and M0 volumes."""
    orientation: AxisCodes = None
    """For files that cannot say which side is left, such as Analyze: where the stored axes point, as in LAS."""

    def transform(self) -> Compose:
        context = self.context
        read = ReadAsl(realign=self.realign, tissue_t1_s=self.tissue_t1_s, orientation=self.orientation)
        steps: list[Transform] = [read, self._to_cbf()]
        if context.atlas is not None or context.voxel_mm is not None:
            atlas = None if context.voxel_mm else context.atlas
            steps.append(
                RegisterCbf(
                    atlas=atlas, register=context.register, anatomy=context.anatomy, cache_dir=context.cache_dir
                )
            )
        return Compose(steps)

    def _to_cbf(self) -> ToCbf:
        return ToCbf(
            m0_fwhm_mm=self.m0_fwhm_mm,
            m0_scale=self.m0_scale,
            labeling_efficiency=self.labeling_efficiency,
            blood_t1_s=self.blood_t1_s,
            partition_ml_per_g=self.partition_ml_per_g,
            scale_free=self.context.scale_free,
        )

    def sources(self, path: Path) -> Iterable[Path]:
        images = layout.images_in(path) if path.is_dir() else [path]
        return [source for image in images for source in layout.sources(image)]

    @classmethod
    def find(cls, files: Sequence[Path]) -> Iterable[Found]:
        return layout.find(files)

    def methods(self, records: Sequence[Record] = ()) -> str:
        return describe(self._to_cbf(), records)
