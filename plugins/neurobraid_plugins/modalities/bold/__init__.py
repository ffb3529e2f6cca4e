"""Resting-state BOLD."""

from neurobraid_plugins.modalities.bold.modality import Bold
from neurobraid_plugins.modalities.bold.transforms import (
    CleanRuns,
    CleanRunsd,
    JoinRuns,
    JoinRunsd,
    ReadRuns,
    ReadRunsd,
)

__all__ = ["Bold", "CleanRuns", "CleanRunsd", "JoinRuns", "JoinRunsd", "ReadRuns", "ReadRunsd"]
