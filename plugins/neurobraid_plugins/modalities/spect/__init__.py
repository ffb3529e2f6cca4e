"""Dopamine transporter SPECT."""

from neurobraid_plugins.modalities.spect.modality import Spect
from neurobraid_plugins.modalities.spect.transforms import (
    DivideByOccipital,
    DivideByOccipitald,
    FindStriata,
    FindStriatad,
    ReadSpect,
    ReadSpectd,
    ToBindingRatios,
    ToBindingRatiosd,
    ToSlab,
    ToSlabd,
)

__all__ = [
    "DivideByOccipital",
    "DivideByOccipitald",
    "FindStriata",
    "FindStriatad",
    "ReadSpect",
    "ReadSpectd",
    "Spect",
    "ToBindingRatios",
    "ToBindingRatiosd",
    "ToSlab",
    "ToSlabd",
]
