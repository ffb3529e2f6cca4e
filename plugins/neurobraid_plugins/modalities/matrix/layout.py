"""Which files below a folder are connectomes, and whose."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from neurobraid.contracts import Found
from neurobraid.errors import Problems, located
from neurobraid.imaging import bids
from neurobraid_plugins.modalities.matrix import stacks
from neurobraid_plugins.modalities.toolboxes import conn_and_dpabi, matlab, xcpd

EXTENSIONS = (".tsv", ".csv", ".npy", ".pconn.nii", ".mat", ".npz", ".netcc", ".txt")
"""Of one matrix in several formats, the first of these is taken."""
BIDS_NAME = re.compile(r"sub-.*(_(relmat|conmat|connectivity|matrix)|connectome|connmatrix|desc-connectivity_bold)\.")


def find(files: Sequence[Path]) -> Iterator[Found]:
    """Each visit's matrices, or where nobody has a file of their own, the matrices of each stack.

    Of a visit's matrices it takes the resting ones in Schaefer's 400 parcels, over all runs and volumes, as far as
    there are such. Those that it cannot choose among are all given, for the user to choose from.
    """
    visits = defaultdict(list)
    for file in files:
        owner = _owner(file)
        if owner is not None:
            visits[owner].append((_rank(file), file))
    for (subject, visit), ranked in visits.items():
        best = min(rank for rank, _ in ranked)
        yield from (Found(subject, (file,), visit) for rank, file in ranked if rank == best)
    if not visits:
        stacked: list[Found] = []
        problems = Problems()
        for file in filter(stacks.is_stack, files):
            with problems.collecting():
                stacked += _stacked(file)
        if not stacked:
            problems.raise_if_any()
        yield from stacked


def _owner(file: Path) -> tuple[str, str] | None:
    """The subject and the visit, if the name is that of one visit's matrix."""
    if not file.name.endswith(EXTENSIONS):
        return None
    if file.name.endswith((".pconn.nii", ".netcc")) or BIDS_NAME.match(file.name):
        return bids.subject_and_visit(file.with_name(re.sub(r"_\d{3}\.netcc$|\.pconn\.nii$", ".tsv", file.name)))
    return conn_and_dpabi.matrix_owner(file)


def _rank(file: Path) -> tuple[object, ...]:
    named = bids.entities(file)
    return (
        "rest" not in named.get("task", "rest").lower(),
        xcpd.atlas_rank(file),
        xcpd.is_subsampled(file),
        len(named.keys() & {"run", "dir"}),
        "FisherZ" in file.name,
        [file.name.endswith(extension) for extension in EXTENSIONS].index(True),
    )


def _stacked(file: Path) -> Iterator[Found]:
    """Where several variables are stacked, the view's ``variable`` chooses later. They share their people."""
    with located(file.name):
        found = {} if file.suffix.lower() == ".npy" else matlab.variables(file)
        names = [None] if not found or matlab.is_conn(found) else matlab.square_variables(found)
        count = max((len(stacks.open_stack(file, name)[0]) for name in names), default=0)
    if count > 1:
        for position, owner in enumerate(stacks.owners(file, count, found), 1):
            subject, visit = stacks.subject_and_visit(owner)
            yield Found(subject, (file.with_name(f"{file.name}#{position}"),), visit)
