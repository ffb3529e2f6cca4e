"""From a labelled series to its differences, to blood flow, and to its place in standard space."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform

from neurobraid import quality
from neurobraid.contracts import dictionary_version
from neurobraid.errors import InputError
from neurobraid.imaging import Atlas, Register, as_volume, bids
from neurobraid.imaging.spaces import declared_space
from neurobraid.imaging.streaming import Series
from neurobraid_plugins.modalities.asl import calibration, kinetics, layout, plausibility
from neurobraid_plugins.modalities.asl.landmarks import landmarks
from neurobraid_plugins.modalities.asl.protocol import (
    DIFFERENCES,
    read_protocol,
    slice_offsets,
    usual_efficiency,
    volume_types,
)
from neurobraid_plugins.modalities.asl.realignment import realigned_sums
from neurobraid_plugins.modalities.asl.sidecar import Sidecar

HEAD_SHARE = 0.2
CORE_SHARE = 0.5
SHORT_DELAY_S = 1.0
READY = "The image was taken as CBF already"


@dataclass(kw_only=True)
class ReadAsl(Transform):
    """From an ASL-BIDS series, or its folder, to a ``MetaTensor`` (2 + D, X, Y, Z) with an RAS affine.

    The channels are the mean control volume, M0, and the mean of control less label at each of D delays. A map that
    is CBF already comes as (1, X, Y, Z), which ``ToCbf`` passes on.

    Args:
        realign: Undo the head's motion between the volumes.
        tissue_t1_s: Replaces the usual T1 of grey matter, with which an M0 is corrected for a short repetition time.
        orientation: Where the stored axes point, as in LAS, for a file that cannot say.

    Raises:
        InputError: A file is damaged, or the sidecar or ``aslcontext.tsv`` is missing or does not fit the image.
    """

    realign: bool = True
    tissue_t1_s: float | None = None
    orientation: str | None = None

    def __call__(self, data: Path | str) -> MetaTensor:
        path = layout.only_image(Path(data))
        series = Series(path, self.orientation)
        types = np.full(len(series), "cbf")
        if layout.is_series(path) or (len(series) > 1 and bids.suffix(path).lower() != "cbf"):
            types, sidecar = volume_types(path, len(series)), Sidecar(bids.sidecar(path))
            if "cbf" not in types or (np.isin(types, DIFFERENCES).any() and sidecar.fields.get("M0Type") != "Absent"):
                return self._subtracted(series, types, sidecar)
        return as_volume(_ready_map(series, types == "cbf"), series.affine, space=declared_space(path))

    def _subtracted(self, series: Series, types: np.ndarray, sidecar: Sidecar) -> MetaTensor:
        protocol, m0_type = read_protocol(sidecar, types), calibration.m0_type(series.path, sidecar, types)
        controls = (types == "control") / max((types == "control").sum(), 1)
        weights = np.vstack([controls, self._m0_weights(m0_type, sidecar, types), protocol.weights])
        m0 = None
        if m0_type == "Separate":
            m0 = calibration.separate_m0(series, self.tissue_t1_s or sidecar.tissue_t1(), self.orientation)
        if self.realign:
            images, m0 = realigned_sums(series, types, weights, m0)
        else:
            images = series.combine(weights)
        if m0 is not None:
            images[1] = m0
        meta = as_volume(images[0], series.affine, space=declared_space(series.path)).meta
        meta.update(protocol=protocol, sidecar=sidecar, m0_type=m0_type)
        return MetaTensor(torch.from_numpy(images), meta=meta)

    def _m0_weights(self, m0_type: str, sidecar: Sidecar, types: np.ndarray) -> np.ndarray:
        if m0_type not in ("Included", "Absent"):
            return np.zeros(len(types))
        name = "RepetitionTimePreparation"
        if m0_type == "Absent":
            name = sidecar.spelt(name, "RepetitionTime")
        chosen = types == ("m0scan" if m0_type == "Included" else "control")
        return calibration.relaxed_mean(sidecar, chosen, self.tissue_t1_s or sidecar.tissue_t1(), name=name)


@dataclass(kw_only=True)
class ToCbf(Transform):
    """From the result of ``ReadAsl`` to blood flow (1, X, Y, Z) in mL/100 g/min, which is 0 outside the head.

    ``meta["head"]`` is an image on the same grid that shows where the head is, for ``RegisterCbf``.

    Args:
        m0_fwhm_mm: The width of the Gaussian that smooths M0. 0 switches smoothing off.
        m0_scale: Multiplies M0, where the scanner stored it on another scale than the series.
        labeling_efficiency: Replaces the sidecar's or the usual value.
        blood_t1_s: Replaces the usual T1 of arterial blood at the scanner's field strength.
        partition_ml_per_g: The brain-blood partition coefficient, lambda.
        scale_free: Only warn of an impossible overall scale, as what follows ignores it.

    Raises:
        InputError: The sidecar lacks a field that the model needs, or the flow has the wrong sign or scale.
    """

    m0_fwhm_mm: float = 5.0
    m0_scale: float = 1.0
    labeling_efficiency: float | None = None
    blood_t1_s: float | None = None
    partition_ml_per_g: float = 0.9
    scale_free: bool = False

    def __call__(self, data: MetaTensor) -> MetaTensor:
        affine, space = data.affine.numpy(), data.meta.get("declared_space")
        if "protocol" not in data.meta:
            return as_volume(data.numpy()[0], affine, space=space, bright_tissue="grey")
        protocol, sidecar, m0_type = (data.meta[key] for key in ("protocol", "sidecar", "m0_type"))
        control, m0, *differences = data.numpy()
        offsets = np.broadcast_to(slice_offsets(sidecar, control.shape), control.shape)
        efficiency = self.labeling_efficiency or usual_efficiency(sidecar)
        blood_t1 = self.blood_t1_s or sidecar.blood_t1()
        head, mask, blood = self._blood_m0(data)
        mask &= np.isfinite(differences).all(0)
        signal = np.stack([difference[mask] for difference in differences], 1) / (2 * efficiency * blood[mask, None])
        cbf = np.zeros(control.shape)
        cbf[mask], transit = kinetics.flow(protocol, signal, offsets[mask], blood_t1)

        delays = ", ".join(f"{delay:g}" for delay in np.unique(protocol.delays))
        quality.note(
            f"{protocol.labeling} at {delays} s, with a labelling efficiency of {efficiency:.3g}, a blood T1 of "
            f"{blood_t1:.3g} s and M0Type {m0_type}."
        )
        if transit is not None:
            quality.measure("Median transit time", float(np.median(transit)), "s", high=2.5)
        elif protocol.delays[0] < SHORT_DELAY_S:
            quality.warn(f"At a delay of {delays} s much of the label is still in the arteries, so CBF is not valid.")
        core, brightness = mask & calibration.head(head, CORE_SHARE), None
        if control.any() and m0_type != "Estimate":
            brightness = float(np.median(control[core] / (m0[core] * self.m0_scale)))
        suppressed = sidecar.flag("BackgroundSuppression")
        plausibility.check_calibration(cbf[core], brightness, suppressed, scale_free=self.scale_free)
        plausibility.measure(cbf, core, affine)
        return as_volume(cbf, affine, space=space, bright_tissue="grey", head=head.astype(np.float32))

    def _blood_m0(self, data: MetaTensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An image that shows the head, the mask of the head, and the M0 of blood within it. Each is (X, Y, Z)."""
        (control, m0, *differences), affine = data.numpy(), data.affine.numpy()
        if data.meta["m0_type"] != "Estimate":
            m0 = m0 * self.m0_scale
            mask = calibration.head(m0, HEAD_SHARE)
            return m0, mask, calibration.smoothed(m0, mask, self.m0_fwhm_mm, affine) / self.partition_ml_per_g
        quality.note("M0Estimate is the M0 of blood, so the partition coefficient was not applied.")
        head = control
        if not control.any():
            signal = np.nan_to_num(np.abs(np.sum(differences, 0)))
            head = calibration.smoothed(signal, np.ones(signal.shape, bool), 12, affine)
        blood = np.full(head.shape, data.meta["sidecar"].positive("M0Estimate") * self.m0_scale)
        return head, calibration.head(head, HEAD_SHARE), blood


@dataclass(kw_only=True)
class RegisterCbf(Transform):
    """As ``neurobraid.imaging.Register``, whose arguments these are, for the flow (1, X, Y, Z) of ``ToCbf``.

    The brightest voxels of a raw map are often scalp, arteries and noise, so the fit sees a copy without them.
    """

    atlas: Atlas | None = None
    register: bool | None = None
    anatomy: Path | None = None
    cache_dir: Path | None = None

    def __call__(self, data: MetaTensor) -> MetaTensor:
        volume, guide = MetaTensor(data.as_tensor(), meta=dict(data.meta)), None
        head, affine = volume.meta.pop("head", None), data.affine.numpy()
        if head is not None and self.register is not False:
            guide = as_volume(landmarks(data.numpy()[0], head, affine), affine, space=data.meta.get("declared_space"))
        fit = Register(self.atlas, register=self.register, anatomy=self.anatomy, cache_dir=self.cache_dir)
        return fit(volume, guide=guide)


ReadAsld = dictionary_version(ReadAsl)
ToCbfd = dictionary_version(ToCbf)
RegisterCbfd = dictionary_version(RegisterCbf)


def _ready_map(series: Series, chosen: np.ndarray) -> np.ndarray:
    """The mean (X, Y, Z) of the chosen volumes, inside the brain mask if one lies beside the file."""
    (cbf,) = series.combine(chosen[None] / chosen.sum())
    quality.note(f"{READY}, over {chosen.sum()} volumes." if chosen.sum() > 1 else f"{READY}.")
    inside = series.brain_mask()
    if inside is not None:
        cbf[~inside] = 0
    cbf[np.isinf(cbf)] = np.nan
    known = np.nan_to_num(cbf) != 0
    if not known.any():
        raise InputError("the map holds nothing but zeros or NaN. Check the file, or leave the cell empty.")
    plausibility.measure(cbf, known, series.affine)
    return cbf
