"""Which image files below a folder are T1 scans: for each visit, the most useful that there is."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from neurobraid.contracts import Found
from neurobraid.imaging import bids, smriprep
from neurobraid.imaging.anatomy import is_t1_description

NOT_A_SCAN = re.compile(r"(?<![a-z])(pet|suvr?|cbf|asl|bold|[dp]seg|probseg|seg|truth|mask)(?![a-z])", re.I)


def find_images(files: Sequence[Path]) -> Iterator[Found]:
    """Scans that tie, such as two runs, are all given, so that the user is asked to choose.

    What sMRIPrep made from several sessions has no session of its own. It is left for the raw scans, which do.
    """
    visits = defaultdict(list)
    for file in filter(_is_t1, bids.volumes(files)):
        visits[bids.subject_and_visit(file)].append(file)
    with_sessions = {subject for subject, visit in visits if visit}
    for (subject, visit), candidates in visits.items():
        if not visit and subject in with_sessions and any(smriprep.PREPROCESSED in file.name for file in candidates):
            continue
        best = min(map(_rank, candidates))
        for file in candidates:
            if _rank(file) == best:
                download = bids.loni_folders(file)
                yield Found(subject, (file,), visit, download.day if download else None)


def _is_t1(file: Path) -> bool:
    """By its BIDS suffix, or else by the words in its name, its folder's, or a download's description."""
    named = bids.entities(file)
    if bids.suffix(file) == "T1w":
        return not {"tpl", "ce"} & set(named) and named.get("part", "mag") == "mag" and "space-T1w" not in file.name
    if "sub" in named and len(bids.stem(file).split("_")) > len(named):
        return bids.suffix(file).casefold() in ("t1", "t1w", "mprage")
    download = bids.loni_folders(file)
    if download is not None:
        return is_t1_description(download.description)
    is_named = is_t1_description(bids.stem(file)) or file.parent.name.casefold() in ("t1", "t1w")
    return is_named and not NOT_A_SCAN.search(file.name) and file.parent.name != "mri"  # That is FreeSurfer's.


def _rank(file: Path) -> tuple[bool, bool, bool]:
    """The person's own space comes first, as a warp erases volumes. Then comes sMRIPrep's image, and then the raw."""
    named = bids.entities(file)
    return "space" in named, smriprep.PREPROCESSED not in file.name, "desc" in named
