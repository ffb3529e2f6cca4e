"""The ``asl`` modality: a labelled series or a ready map, to blood flow in mL/100 g/min."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from monai.data import MetaTensor
from pydantic import Field

from neurobraid import quality
from neurobraid.contracts import Found, Kind, Modality
from neurobraid.errors import InputError
from neurobraid.imaging import bids
from neurobraid.imaging.placement import to_standard
from neurobraid.imaging.reading import as_volume
from neurobraid.imaging.spaces import declared_space
from neurobraid.imaging.streaming import Series
from neurobraid_plugins.modalities.asl import calibration, kinetics, layout, plausibility
from neurobraid_plugins.modalities.asl.landmarks import landmarks
from neurobraid_plugins.modalities.asl.protocol import (
    DIFFERENCES,
    labeling_efficiency,
    read_protocol,
    slice_offsets,
    volume_types,
)
from neurobraid_plugins.modalities.asl.sidecar import Sidecar

HEAD_SHARE = 0.2
CORE_SHARE = 0.5
SHORT_DELAY_S = 1.0


class Asl(Modality):
    """Cerebral blood flow in mL/100 g/min, from ASL-BIDS (PCASL, CASL, PASL; one delay or several) or a CBF map."""

    kind = Kind.VOLUME
    default_connectome = "kl"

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

    def transform(self) -> Callable[[Path], MetaTensor]:
        return self.read

    def sources(self, path: Path) -> Iterable[Path]:
        files = self._in_folder(path) if path.is_dir() else [path]
        return [source for file in files for source in layout.sources(file)]

    @classmethod
    def find(cls, files: Sequence[Path]) -> Iterable[Found]:
        return layout.find(files)

    def read(self, path: Path) -> MetaTensor:
        if path.is_dir():
            if len(files := self._in_folder(path)) != 1:
                raise InputError(
                    f"the folder holds {len(files)} *_asl or *_cbf NIfTI images. Give one file; "
                    "convert DICOM to ASL-BIDS first, for example with dcm2niix."
                )
            path = files[0]
        layout.check_name(path)
        series = Series(path)
        if layout.is_series(path) or (len(series) > 1 and bids.suffix(path).lower() != "cbf"):
            types, sidecar = volume_types(path, len(series)), Sidecar(bids.sidecar(path))
            if "cbf" not in types or (np.isin(types, DIFFERENCES).any() and sidecar.fields.get("M0Type") != "Absent"):
                return self._placed(series, *self._quantified(series, types, sidecar))
        else:
            types = np.full(len(series), "cbf")
        return as_volume(_from_map(series, types == "cbf"), series.affine, space=declared_space(path))

    def _placed(self, series: Series, cbf: np.ndarray, anatomy: np.ndarray) -> MetaTensor:
        volume, context = as_volume(cbf, series.affine, space=declared_space(series.path)), self.context
        if context.atlas is not None and context.register is not False:
            guide = as_volume(
                landmarks(cbf, anatomy, series.affine), series.affine, space=volume.meta.get("declared_space")
            )
            volume.meta["to_standard"] = to_standard(guide, context.atlas, context.register)
        return volume

    def _in_folder(self, folder: Path) -> list[Path]:
        return [found.paths[0] for found in self.find(sorted(folder.rglob("*")))]

    def _quantified(self, series: Series, types: np.ndarray, sidecar: Sidecar) -> tuple[np.ndarray, np.ndarray]:
        """CBF, which is 0 outside the head, and an image that shows where the head is."""
        protocol, offsets = read_protocol(sidecar, types), slice_offsets(sidecar, series.shape)
        efficiency = self.labeling_efficiency or labeling_efficiency(sidecar)
        blood_t1 = self.blood_t1_s or sidecar.blood_t1()
        m0_type = calibration.m0_type(series.path, sidecar, types)
        controls = (types == "control") / max((types == "control").sum(), 1)
        weights = np.vstack([controls, self._m0_weights(m0_type, sidecar, types), protocol.weights])
        control, m0, *differences = series.combine(weights)
        if m0_type == "Separate":
            m0 = calibration.separate_m0(series, self.tissue_t1_s or sidecar.tissue_t1())
        if m0_type == "Estimate":
            quality.note("M0Estimate is the M0 of blood, so the partition coefficient was not applied.")
            everywhere, signal = np.ones(series.shape, bool), np.nan_to_num(np.abs(np.sum(differences, 0)))
            anatomy = control if controls.any() else calibration.smoothed(signal, everywhere, 12, series.affine)
            mask = calibration.head(anatomy, HEAD_SHARE)
            blood = np.full(series.shape, sidecar.positive("M0Estimate") * self.m0_scale)
        else:
            anatomy = m0 = m0 * self.m0_scale
            mask = calibration.head(m0, HEAD_SHARE)
            blood = calibration.smoothed(m0, mask, self.m0_fwhm_mm, series.affine) / self.partition_ml_per_g
        mask &= np.isfinite(differences).all(0)
        signal = np.stack([difference[mask] for difference in differences], 1) / (2 * efficiency * blood[mask, None])
        cbf = np.zeros(series.shape)
        cbf[mask], transit = kinetics.flow(protocol, signal, np.broadcast_to(offsets, series.shape)[mask], blood_t1)
        delays = ", ".join(f"{delay:g}" for delay in np.unique(protocol.delays))
        quality.note(
            f"{protocol.labeling} at {delays} s, with a labelling efficiency of {efficiency:.3g}, a blood T1 of "
            f"{blood_t1:.3g} s and M0Type {m0_type}."
        )
        if transit is not None:
            quality.measure("Median transit time", float(np.median(transit)), "s", high=2.5)
        elif protocol.delays[0] < SHORT_DELAY_S:
            quality.warn(f"At a delay of {delays} s much of the label is still in the arteries, so CBF is not valid.")
        core = mask & calibration.head(anatomy, CORE_SHARE)
        brightness = float(np.median(control[core] / m0[core])) if controls.any() and m0_type != "Estimate" else None
        plausibility.check_calibration(
            cbf[core], brightness, sidecar.flag("BackgroundSuppression"), scale_free=self.context.scale_free
        )
        plausibility.measure(cbf, core, series.affine)
        return cbf, anatomy

    def _m0_weights(self, m0_type: str, sidecar: Sidecar, types: np.ndarray) -> np.ndarray:
        if m0_type not in ("Included", "Absent"):
            return np.zeros(len(types))
        name = "RepetitionTimePreparation"
        if m0_type == "Absent":
            name = sidecar.spelt(name, "RepetitionTime")
        chosen = types == ("m0scan" if m0_type == "Included" else "control")
        return calibration.relaxed_mean(sidecar, chosen, self.tissue_t1_s or sidecar.tissue_t1(), name=name)


def _from_map(series: Series, chosen: np.ndarray) -> np.ndarray:
    (cbf,) = series.combine(chosen[None] / chosen.sum())
    quality.note(
        "The image was taken as CBF already" + (f", over {chosen.sum()} volumes." if chosen.sum() > 1 else ".")
    )
    if (inside := series.brain_mask()) is not None:
        cbf[~inside] = 0
    cbf[np.isinf(cbf)] = np.nan
    if not (known := np.nan_to_num(cbf) != 0).any():
        raise InputError("the map holds nothing but zeros or NaN. Check the file, or leave the cell empty.")
    plausibility.measure(cbf, known, series.affine)
    return cbf
