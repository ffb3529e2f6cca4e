"""The ``matrix`` modality."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from monai.transforms import Compose

from neurobraid.contracts import Form, Found, Kind, Modality
from neurobraid.quality import Record
from neurobraid_plugins.connectomes.forms import matrix_forms
from neurobraid_plugins.modalities.matrix import layout, stacks
from neurobraid_plugins.modalities.matrix.transforms import (
    CORRELATIONS,
    MIRRORED,
    SCALE,
    ZEROED_DIAGONAL,
    ReadMatrix,
    RepairMatrix,
)


class Matrix(Modality):
    """A ready-made connectome (R, R): text, a workbook, npy, MATLAB, CIFTI or AFNI, alone or in a cohort's stack.

    A region whose whole row and column are missing, as XCP-D writes a parcel with low coverage, is counted as empty.
    """

    kind = Kind.MATRIX

    variable: str | None = None
    """Which matrix to read from a file that holds several kinds, as QSIPrep's do: its name, or a part of it."""

    def transform(self) -> Compose:
        return Compose([ReadMatrix(variable=self.variable), RepairMatrix()])

    def forms(self) -> Mapping[str, Form]:
        return matrix_forms()

    def sources(self, path: Path) -> Iterable[Path]:
        return [stacks.file_and_position(path)[0]]

    def locate(self, path: Path, subject: str, visit: str) -> Path:
        if not stacks.is_stack(path):
            return path
        stack, _, found = stacks.open_stack(path, self.variable)
        if len(stack) == 1:
            return path
        position = stacks.position_of(subject, visit, stacks.owners(path, len(stack), found), path)
        return path.with_name(f"{path.name}#{position}")

    @classmethod
    def find(cls, files: Sequence[Path]) -> Iterable[Found]:
        return layout.find(files)

    def methods(self, records: Sequence[Record] = ()) -> str:
        correlations = bool(records) and all(record.traits.get(SCALE) == CORRELATIONS for record in records)
        sentences = [f"{'Correlation' if correlations else 'Connectivity'} matrices had been computed beforehand."]
        if any(MIRRORED in record.notes for record in records):
            sentences.append("Those saved as one triangle were mirrored.")
        if any(ZEROED_DIAGONAL in record.notes for record in records):
            sentences.append("Undefined values on the diagonal were set to zero.")
        incomplete = sum(record.empty_regions > 0 for record in records)
        if incomplete:
            sentences.append(f"In {incomplete} of {len(records)}, regions with no data were given connections of zero.")
        return " ".join(sentences)
