"""The contract of a modality."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import torch
from monai.data import MetaTensor
from torch import Tensor

from neurobraid.contracts import Kind, Modality
from neurobraid.data.views import DIMENSIONS
from neurobraid.errors import input_error
from neurobraid.imaging.atlas import Atlas
from neurobraid.imaging.bids import is_nifti
from neurobraid.imaging.reading import voxels_and_affine
from neurobraid.testing.plugin import (
    ContractError,
    attempting,
    check_plugin,
    described,
    require,
    root_cause,
    same,
    sent_to_a_worker,
)

SHAPES = {
    Kind.VOLUME: "(1, X, Y, Z)",
    Kind.SERIES: "(T, R)",
    Kind.MATRIX: "(R, R)",
    Kind.IMAGE: "(C, H, W)",
    Kind.VECTOR: "(F,)",
}
RESERVED = ("modality", "connectome", "column", "columns", "register", "optional")
"""A view's other keys, such as ``atlas``, give way to a modality's setting of the same name."""
TURNED = np.array([[1, -1], [0, -1], [2, 1]])
"""The first two axes exchanged and reversed. The slice axis stays, as sidecars refer to it."""
NOISE = bytes(range(255, -1, -1)) * 4


def check_modality(
    modality: Modality | type[Modality],
    source: str | Path | Sequence[str | Path] | Mapping[str, str],
    *,
    atlas: str | Path | None = None,
) -> None:
    """Raise ContractError unless the modality keeps its contract on one good visit.

    ``source`` is what the modality ``reads``: a path, several, or ``{column: text}``. It is never changed. ``atlas`` is
    for a modality that parcellates by itself.
    """
    context = modality.context if isinstance(modality, Modality) else None
    modality = check_plugin(modality, Modality)
    for key in RESERVED:
        require(
            key not in type(modality).model_fields, f'Rename the setting "{key}": a view keeps that key for itself.'
        )
    context = context or modality.context
    if isinstance(source, Mapping):
        modality = modality.bind({column: [cell] for column, cell in source.items()})
    modality = modality.within(replace(context, atlas=Atlas(str(atlas))) if atlas else context)
    if isinstance(source, Mapping):
        _check_result(modality, source)
        return
    paths = [Path(path).absolute() for path in ([source] if isinstance(source, str | Path) else source)]
    expected = _check_result(modality, _source(modality, paths))
    _check_sources(modality, paths, expected)
    _check_orientation(modality, paths, expected)
    _check_bad_files(modality, paths)


def _source(modality: Modality, paths: list[Path]) -> Any:
    return tuple(paths) if modality.reads == "paths" else paths[0]


def _check_result(modality: Modality, source: Any) -> Tensor:
    kind = modality.output_kind()
    with attempting("Reading the good source", "Check the source, and that transform() returns a callable."):
        transform = modality.transform()
        copy = sent_to_a_worker(transform, "the transform")
        result, again = transform(source), (transform(source), copy(source))
    require(
        isinstance(result, Tensor) and result.is_floating_point(),
        f"The transform gave {described(result)}. Return a floating-point torch tensor.",
    )
    fits = result.ndim == DIMENSIONS[kind] and result.numel() > 0
    require(
        fits and len(result) == {Kind.VOLUME: 1, Kind.MATRIX: result.shape[-1]}.get(kind, len(result)),
        f"The transform gave {described(result)}, but a {kind} is {SHAPES[kind]}. Reshape it, or change the kind.",
    )
    gaps_allowed = kind not in (Kind.MATRIX, Kind.IMAGE)
    require(
        result.isfinite().any() and (result.isfinite() | (result.isnan() & gaps_allowed)).all(),
        f"The {kind} is not finite. Remove infinities, and {'keep NaN for gaps' if gaps_allowed else 'fill gaps'}.",
    )
    if kind is Kind.IMAGE:
        require(result.min() >= 0 and result.max() <= 1, "The image is not within 0 to 1. Scale and clip it.")
    if kind is Kind.VOLUME:
        require(isinstance(result, MetaTensor), "The volume has no affine. Return a MetaTensor, as ReadVolume does.")
    elif len(names := getattr(result, "meta", {}).get("names", ())):
        require(
            len(names) == result.shape[-1],
            f'meta["names"] has {len(names)} entries for {result.shape[-1]} values. Give one name for each.',
        )
    require(
        all(same(result, other) for other in again),
        "Two readings of one source differ, but results are cached. Seed anything random, and keep no state.",
    )
    return result


@contextmanager
def _copies(modality: Modality, paths: list[Path]) -> Iterator[tuple[list[Path], list[Path]]]:
    """The paths, and all the files that they are said to depend on, under the same names in a temporary folder."""
    files = {Path(os.path.normpath(file)) for path in paths for file in modality.sources(path) if file.is_file()}
    with tempfile.TemporaryDirectory() as folder:
        moved = {path: Path(folder, *Path(os.path.normpath(path)).parts[1:]) for path in (*files, *paths)}
        for file in files:
            moved[file].parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, moved[file])
        yield [moved[path] for path in paths], [moved[file] for file in files]


def _check_sources(modality: Modality, paths: list[Path], expected: Tensor) -> None:
    advice = "List every file that is read in sources(), or the cache will miss a change to it."
    with attempting("Reading a copy of the files in sources()", advice), _copies(modality, paths) as (copies, _):
        result = modality.transform()(_source(modality, copies))
    require(same(expected, result), f"A copy of the files in sources() gives another result. {advice}")


def _check_orientation(modality: Modality, paths: list[Path], expected: Tensor) -> None:
    advice = "Read it with neurobraid.imaging.ReadVolume, keep the affine, and index only after reorienting."
    with (
        attempting("Reading the scan stored in another orientation", advice),
        _copies(modality, paths) as (copies, files),
    ):
        images = [file for file in files if is_nifti(file)]
        for file in images:
            image: Any = nib.load(file, mmap=False)
            if image.ndim >= 3:
                turned = image.as_reoriented(TURNED)
                turned.set_data_dtype(np.asanyarray(turned.dataobj).dtype)
                turned.set_sform(turned.affine, int(image.header["sform_code"]) or int(image.header["qform_code"]))
                turned.to_filename(file)
        result = modality.transform()(_source(modality, copies)) if images else expected
        if modality.output_kind() is Kind.VOLUME:
            assert isinstance(expected, MetaTensor) and isinstance(result, MetaTensor)
            (first, here), (second, there) = voxels_and_affine(expected), voxels_and_affine(result)
            agree = np.allclose(here, there, atol=1e-2) and same(
                torch.tensor(first.copy()), torch.tensor(second.copy()), 1e-3
            )
        else:
            agree = same(expected, result, 1e-3)
    require(agree, f"The same scan stored in another orientation gives another result. {advice}")


def _check_bad_files(modality: Modality, paths: list[Path]) -> None:
    advice = "Raise neurobraid.errors.InputError, saying what was found and what to do."
    for fault in ("an empty file", "a file of another format", "a truncated file"):
        with _copies(modality, paths) as (copies, files):
            spoilt = {file: file.read_bytes() for file in files if any(map(file.is_relative_to, copies))}
            if fault == "a truncated file" and not all(b"\0" in content for content in spoilt.values()):
                continue  # Half of a text table may be a valid table.
            for file, content in spoilt.items():
                halved = content[: len(content) // 2]
                file.write_bytes({"an empty file": b"", "a truncated file": halved}.get(fault, NOISE))
            try:
                modality.transform()(_source(modality, copies))
            except Exception as error:
                if input_error(error) is None:
                    cause = type(root_cause(error)).__name__
                    raise ContractError(f"On {fault}, users would see a traceback for {cause}. {advice}") from error
            else:
                raise ContractError(f"The transform gave a result for {fault}. {advice}")
