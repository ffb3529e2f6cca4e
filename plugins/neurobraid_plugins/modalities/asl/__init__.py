"""Arterial spin labelling."""

from neurobraid_plugins.modalities.asl.modality import Asl
from neurobraid_plugins.modalities.asl.transforms import ReadAsl, ReadAsld, RegisterCbf, RegisterCbfd, ToCbf, ToCbfd

__all__ = ["Asl", "ReadAsl", "ReadAsld", "RegisterCbf", "RegisterCbfd", "ToCbf", "ToCbfd"]
