"""How a series was labelled and read out, from its sidecar and ``aslcontext.tsv``."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neurobraid import quality
from neurobraid.errors import InputError, choices, located
from neurobraid.imaging import bids
from neurobraid.tables import read_table
from neurobraid_plugins.modalities.asl.sidecar import Sidecar

VOLUME_TYPES = ("control", "label", "m0scan", "deltam", "cbf", "norf", "n/a")
DIFFERENCES = ("control", "label", "deltam")
EFFICIENCY = {"PCASL": 0.85, "CASL": 0.68, "PASL": 0.98}
SUPPRESSION_EFFICIENCY = 0.95


@dataclass(frozen=True)
class Protocol:
    """The distinct timings of a series, and how to average its volumes into one difference image for each."""

    labeling: str
    """PCASL, CASL, PASL (a bolus with a cut-off) or QUIPSS (the first kind, which saturates the imaged slab)."""
    delays: np.ndarray
    """(D,): the post-labelling delay, or for pulsed labelling the inversion time."""
    durations: np.ndarray
    """(D,): the labelling duration, or for pulsed labelling the cut-off time TI1."""
    weights: np.ndarray
    """(D, volumes): control minus label, averaged."""


def volume_types(path: Path, count: int) -> np.ndarray:
    """The type (count,) of each volume of a series, in lower case. It is never guessed from their order.

    Raises:
        InputError: ``aslcontext.tsv`` is missing, has another length, or has an unknown type.
    """
    contexts = bids.inherited(path, "aslcontext.tsv")
    if not contexts:
        raise InputError(
            f"there is no {bids.stem(path).removesuffix('_asl')}_aslcontext.tsv to say which volumes are control, "
            'label and M0. Write it, with the header "volume_type" and one line for each volume.'
        )
    name = contexts[-1].name
    with located(name):
        table = read_table(contexts[-1], expect=("volume_type",))
        types = [cell.casefold() for cell in table.cells("volume_type")]
    for line, kind in zip(table.lines, types, strict=True):
        if kind not in VOLUME_TYPES:
            raise InputError(f'{name}, line {line}: "{kind}" is no volume type. {choices(kind, VOLUME_TYPES)}')
    if len(types) != count:
        raise InputError(f"{name} lists {len(types)} volumes, but the image has {count}. Give one line for each.")
    return np.array(types)


def read_protocol(sidecar: Sidecar, types: np.ndarray) -> Protocol:
    """The timings of a series whose volumes have these ``types``.

    Raises:
        InputError: A field is missing or impossible, or the readout is one that is not modelled.
    """
    used = np.isin(types, DIFFERENCES)
    if not used.any():
        raise InputError("aslcontext.tsv lists no control, label, deltam or cbf volume. Give the labelled series.")
    if sidecar.flag("LookLocker"):
        raise InputError("LookLocker is true, and that readout is not modelled. Give a CBF map from a tool that does.")
    if isinstance(sidecar.fields.get("EchoTime"), list) and np.ptp(sidecar.seconds("EchoTime", count=len(types))[used]):
        raise InputError("EchoTime differs between volumes, and T2 decay is not modelled. Give the first echo alone.")
    labeling = _labeling_type(sidecar)
    if labeling == "PASL":
        delays = sidecar.seconds(sidecar.spelt("PostLabelingDelay", "InversionTime"), count=len(types))
        durations = np.full(len(types), _bolus(sidecar))
        if delays[used].max() <= durations[0]:
            raise InputError(
                f"the bolus is cut off at {durations[0]:g} s, which is not before the PostLabelingDelay of "
                f"{delays[used].max():g} s. For PASL that field is the inversion time: correct it."
            )
        if str(sidecar.fields.get("BolusCutOffTechnique")).upper() in ("QUIPSS", "QUIPSSI", "QUIPSS I"):
            labeling = "QUIPSS"
    else:
        delays = sidecar.seconds(sidecar.spelt("PostLabelingDelay", "PostLabelDelay"), count=len(types))
        durations = sidecar.seconds("LabelingDuration", count=len(types))
        if not durations[used].all():
            raise sidecar.wrong("LabelingDuration", "above 0 for every control, label and deltam volume")
    timings = np.unique(np.column_stack([delays, durations])[used], axis=0)
    weights = [_subtraction(types, used & (delays == delay) & (durations == tau), delay) for delay, tau in timings]
    return Protocol(labeling, timings[:, 0], timings[:, 1], np.array(weights))


def _labeling_type(sidecar: Sidecar) -> str:
    return sidecar.option("ArterialSpinLabelingType", tuple(EFFICIENCY))


def _bolus(sidecar: Sidecar) -> float:
    if sidecar.flag("BolusCutOffFlag") is False:
        raise InputError(
            "BolusCutOffFlag is false, so the bolus has no known length and PASL gives no CBF. "
            "Leave the cell empty, or give a map from a tool that fits the bolus."
        )
    name = sidecar.spelt("BolusCutOffDelayTime", "BolusDuration")
    bolus = float(sidecar.seconds(name)[0])
    if not bolus:
        raise sidecar.wrong(name, "above 0")
    return bolus


def _subtraction(types: np.ndarray, chosen: np.ndarray, delay: float) -> np.ndarray:
    control, label, ready = (chosen & (types == kind) for kind in DIFFERENCES)
    if control.any() != label.any():
        raise InputError(
            f"aslcontext.tsv has {control.sum()} control and {label.sum()} label volumes at the delay of {delay:g} s, "
            "so they cannot be subtracted. Correct it or PostLabelingDelay."
        )
    if control.sum() != label.sum():
        quality.note(f"There are {control.sum()} control and {label.sum()} label volumes: each kind was averaged.")
    pairs = min(control.sum(), label.sum())
    paired = control / max(control.sum(), 1) - label / max(label.sum(), 1)
    return (pairs * paired + ready) / (pairs + ready.sum())


def usual_efficiency(sidecar: Sidecar) -> float:
    """The sidecar's value as it is, or the usual one less 5% for each background suppression pulse."""
    if "LabelingEfficiency" in sidecar:
        return sidecar.positive("LabelingEfficiency", most=1)
    usual, suppressed = EFFICIENCY[_labeling_type(sidecar)], sidecar.flag("BackgroundSuppression")
    if suppressed is None:
        quality.warn("The sidecar has no BackgroundSuppression, so the labelling efficiency assumes that it was off.")
    if not suppressed:
        return usual
    name = "BackgroundSuppressionNumberPulses"
    pulses = sidecar.numbers(name)[0] if name in sidecar else 1
    quality.note(
        f"The labelling efficiency of {usual} was multiplied by {SUPPRESSION_EFFICIENCY} for each of {pulses:g} "
        "background suppression pulses."
    )
    return float(usual * SUPPRESSION_EFFICIENCY**pulses)


def slice_offsets(sidecar: Sidecar, shape: tuple[int, ...]) -> np.ndarray:
    """How much later than the first each slice was read, shaped to broadcast over the volume as it is stored."""
    slicewise = "SliceTiming" in sidecar
    if "MRAcquisitionType" in sidecar:
        slicewise = sidecar.option("MRAcquisitionType", ("2D", "3D")) == "2D"
    elif not slicewise:
        quality.warn("The sidecar has neither MRAcquisitionType nor SliceTiming, so a 3-D readout was assumed.")
    if not slicewise:
        return np.zeros((1, 1, 1))
    name = "SliceEncodingDirection"
    direction = sidecar.option(name, ("i", "j", "k", "i-", "j-", "k-")) if name in sidecar else "k"
    axis, offsets = "ijk".index(direction[0]), sidecar.seconds("SliceTiming")
    if len(offsets) != shape[axis]:
        raise InputError(
            f"SliceTiming lists {len(offsets)} slices, but the image has {shape[axis]} along {direction[0]}. "
            "Give the series as it was acquired, or correct SliceTiming or SliceEncodingDirection."
        )
    quality.note(f"Each slice's own delay was used, up to {offsets.max():.3g} s later than the first.")
    ordered = offsets[::-1] if direction.endswith("-") else offsets
    return ordered.reshape([-1 if each == axis else 1 for each in range(3)])
