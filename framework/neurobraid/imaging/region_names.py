"""The names of a label image's regions, from the files that atlases come with."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from xml.etree import ElementTree

from neurobraid import limits
from neurobraid.errors import InputError
from neurobraid.imaging import bids

TABLES = (".tsv", ".csv")
ENDINGS = (*TABLES, ".txt", ".nii.txt", ".nii.gz.txt", ".xml", ".ctab", "_LUT.txt", "_label.txt", "_labels.txt")
FREESURFER_TABLE = "FreeSurferColorLUT.txt"
MOST_BYTES = 4 * 2**20
WHOLE_NUMBER = re.compile(r"[0-9]{1,9}(\.0*)?")
NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?")


def names_file(image: Path) -> Path | None:
    """The file that names an image's regions, or None. ``docs/atlases.md`` lists where it is looked for."""
    return next((path for path in _candidates(image) if path.is_file()), None)


def _candidates(image: Path) -> Iterator[Path]:
    stem = bids.stem(image)
    yield from (image.with_name(stem + ending) for ending in ENDINGS)
    words = stem.split("_")
    shorter = [re.sub(rf"_({entities})-[^_]+", "", stem) for entities in ("res", "res|space")]
    shorter += ["_".join(words[:count]) for count in range(len(words) - 1, 0, -1)]
    yield from (image.with_name(f"{name}.tsv") for name in shorter)
    without_grid = re.sub(r"(_FSLMNI152)?_[0-9.]+mm$", "", stem)  # As Schaefer's and Brainnetome's images end.
    yield from (image.with_name(without_grid + ending) for ending in ENDINGS)

    # FSL has one file for an atlas's every threshold and voxel size. It is a folder up, and names the images.
    family = re.sub(r"-(maxprob|prob|[0-9.]+mm)\b.*", "", stem)
    mention = re.compile(rf"imagefile>[^<]*?\b{re.escape(family)}(-(maxprob|prob|[0-9.]+mm)\b|[<.])".encode())
    for folder in image.absolute().parents[:2]:
        for path in sorted(folder.glob("*.xml")):
            if path.is_file() and path.stat().st_size <= MOST_BYTES and mention.search(path.read_bytes()):
                yield path

    yield image.with_name(FREESURFER_TABLE)
    if re.search("aseg|aparc|wmparc", stem):
        yield from (folder / FREESURFER_TABLE for folder in image.absolute().parents[1:4])
        if "FREESURFER_HOME" in os.environ:
            yield Path(os.environ["FREESURFER_HOME"], FREESURFER_TABLE)


def read_names(path: Path, labels: Collection[int], *, volumes: int = 1) -> dict[int, str]:
    """Names by label, for at least all of ``labels``.

    Where a file can be read in two ways, as when its lines both start and end with a number, the labels decide.

    Args:
        path: A table, a look-up table in text, or FSL's or AAL's XML.
        labels: Those that the image holds, without 0.
        volumes: Of a probabilistic atlas. Its labels count the volumes from 1, but its file may count from 0.

    Raises:
        InputError: The file cannot be read, repeats a label, or lacks one.
    """
    limits.check(path.stat().st_size, MOST_BYTES, "bytes", "Check that it is the list of the regions' names.")
    if path.suffix in TABLES:
        readings = [_from_table(path)]
    elif path.suffix == ".xml":
        readings = [_from_xml(path)]
    else:
        readings = _from_text(path, max(labels))
    rows = max(readings, key=lambda rows: len({number for number, _ in rows}.intersection(labels)))
    names: dict[int, str] = {}
    for number, name in rows:
        if names.setdefault(number, name) != name:
            raise InputError(f'the index "{number}" is repeated. Give each label one row.')
    if volumes > 1 and sorted(names) == list(range(volumes)):
        names = {number + 1: name for number, name in names.items()}
    if unnamed := sorted(set(labels) - set(names)):
        raise InputError(f"{len(unnamed)} of the image's labels have no row, such as {unnamed[0]}. Add them.")
    return names


def _index(text: str) -> int:
    if not WHOLE_NUMBER.fullmatch(text.strip()):
        raise InputError(f'the index "{text[:40]}" is not a whole number. Give each label one row.')
    return int(float(text))


def _from_table(path: Path) -> list[tuple[int, str]]:
    from neurobraid.tables import read_table

    table = read_table(path, expect=("index", "name", "roi name"))
    name = next(filter(table.has, ("name", "roi name", "region", "label")), "name")
    index = next((key for key in ("index", "id", "roi label", "label") if key != name and table.has(key)), "index")
    return list(zip(map(_index, table.cells(index)), table.cells(name), strict=True))


def _from_xml(path: Path) -> list[tuple[int, str]]:
    """FSL puts the index in an attribute, and counts a probabilistic atlas's regions from 0. AAL uses elements."""
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"the file cannot be read as XML ({error}). Copy it again.") from None
    from_zero = root.findtext("header/type", "").strip().casefold().startswith("probab")
    rows = []
    for label in root.iter("label"):
        if "index" in label.attrib:
            rows.append((_index(label.attrib["index"]) + (1 if from_zero else 0), (label.text or "").strip()))
        else:
            rows.append((_index(label.findtext("index", "")), label.findtext("name", "").strip()))
    return rows


def _from_text(path: Path, highest: int) -> list[list[tuple[int, str]]]:
    """The readings with the label first (FreeSurfer, MRIcron), last (AAL), and as the number of the line."""
    from neurobraid.tables import decode

    lines = [line.strip() for line in decode(path.read_bytes()).splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")]
    rows = list(map(_words, lines))
    numbered = [words for words in rows if WHOLE_NUMBER.fullmatch(words[0])]
    # AAL3 repeats the label after the name, but not for its unused labels, so this is no column that all rows have.
    repeated = [len(words) > 2 and words[-1] == words[0] for words in numbered]
    ends = [-1 if is_repeated and sum(repeated) > len(numbered) / 2 else None for is_repeated in repeated]
    names = _without_numbers([words[1:end] for words, end in zip(numbered, ends, strict=True)])
    first = [(_index(words[0]), name) for words, name in zip(numbered, names, strict=True)]
    last = []
    for line, words in zip(lines, rows, strict=True):
        fields = re.split(r"\s*\t\s*", line) if "\t" in line else words
        if len(fields) > 1 and WHOLE_NUMBER.fullmatch(fields[-1]):
            has_abbreviation = len(fields) > 2 and (fields[0].isupper() or fields[0].isdigit() or "_" in fields[1])
            last.append((_index(fields[-1]), " ".join(fields[1:-1] if has_abbreviation else fields[:-1])))
    in_order = list(enumerate(lines, 1)) if len(lines) == highest and not numbered else []
    return [first, last, in_order]


def _words(line: str) -> list[str]:
    """A line's words. Of ``7|SFG_L|superior frontal gyrus|1`` or ``7,SFG_L``, they are the label and the first name."""
    if re.match(r"[0-9]+ *[|,;]", line):
        label, name, *_ = re.split(r"[|,;]", line)
        return [label.strip(), *name.split()]
    return line.split()


def _without_numbers(rows: list[list[str]]) -> list[str]:
    """Each row's words as a name, less the columns of colours or codes that all rows have before or after it."""

    def leading(words: list[str]) -> int:
        return next((place for place, word in enumerate(words) if not NUMBER.fullmatch(word)), len(words))

    named = [words for words in rows if leading(words) < len(words)]
    before = min(map(leading, named), default=0)
    after = min((leading(words[::-1]) for words in named), default=0)
    if after == 1 and len({tuple(words[:-1]) for words in named}) < len(named):
        after = 0  # The number is part of the name, as in "Area 4".
    return [" ".join(words[before : len(words) - after]).strip('"') for words in rows]
