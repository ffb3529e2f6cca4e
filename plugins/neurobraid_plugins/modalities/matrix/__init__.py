"""Ready-made connectomes."""

from neurobraid_plugins.modalities.matrix.modality import Matrix
from neurobraid_plugins.modalities.matrix.transforms import ReadMatrix, ReadMatrixd, RepairMatrix, RepairMatrixd

__all__ = ["Matrix", "ReadMatrix", "ReadMatrixd", "RepairMatrix", "RepairMatrixd"]
