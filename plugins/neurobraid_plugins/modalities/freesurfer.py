"""Regional values that FreeSurfer measured, from a subject's stats files or from a table of all subjects."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal

import torch
from monai.data import MetaTensor
from monai.transforms import Compose, Transform

from neurobraid import quality
from neurobraid.contracts import Found, Kind, Modality, dictionary_version
from neurobraid.errors import InputError, choices, located
from neurobraid.imaging.bids import subject_and_visit
from neurobraid.tables import is_gap, read_table
from neurobraid.tables.text import read_text

Measure = Literal["thickness", "area", "volume"]
_Source = str | Path | Sequence[str | Path]

HEAD_SIZE = "EstimatedTotalIntraCranialVol"
_COLUMNS = {"thickness": "ThickAvg", "area": "SurfArea", "volume": "GrayVol"}
_DESIKAN_KILLIANY = (
    "bankssts caudalanteriorcingulate caudalmiddlefrontal cuneus entorhinal fusiform inferiorparietal "
    "inferiortemporal isthmuscingulate lateraloccipital lateralorbitofrontal lingual medialorbitofrontal "
    "middletemporal parahippocampal paracentral parsopercularis parsorbitalis parstriangularis pericalcarine "
    "postcentral posteriorcingulate precentral precuneus rostralanteriorcingulate rostralmiddlefrontal "
    "superiorfrontal superiorparietal superiortemporal supramarginal frontalpole temporalpole transversetemporal insula"
)
_NOT_ANATOMY = re.compile(r"5th-Ventricle|.*vessel|(?:Left-|Right-|non-).*hypointensities|.*SurfaceHoles")
"""Labels that are empty in most people, and counts of the reconstruction's defects."""
_SIGNS_OF_A_SUBJECT = ("aseg.stats", "lh.aparc.stats")
_TABLE_CORNER = re.compile(r"[lr]h\.[\w.-]+\.(?:thickness|area|volume|meancurv)|Measure:\w+")
"""The first cell of what ``aparcstats2table`` and ``asegstats2table`` write."""
_TABLE_NAME = re.compile(r"(?:^[lr]h|aparc|aseg|stats|thick|area|vol).*\.(?:txt|tsv|csv|table|dat)$", re.IGNORECASE)
_REGION = re.compile(r"[lr]h_|Left-|Right-")


class ReadStats(Transform):
    """From FreeSurfer's output for one person to ``{name: value}``, named as ``aparcstats2table`` names them.

    The source is one path or several. Each is a subject's folder, its ``stats`` folder, a ``.stats`` file, or a
    person's row in a table from ``aparcstats2table`` or ``asegstats2table``, as in ``thickness.tsv#sub-01``.

    Args:
        parcellation: Which ``?h.*.stats`` files of a folder to read.
        measures: What to take for each cortical region from a ``.stats`` file.
        subcortical: Whether to read a folder's ``aseg.stats``.

    Raises:
        InputError: A file is absent, cut short or of another kind, or two give different values for one name.
    """

    def __init__(
        self, parcellation: str = "aparc", measures: Sequence[Measure] = ("thickness",), subcortical: bool = True
    ) -> None:
        self.parcellation, self.measures, self.subcortical = parcellation, measures, subcortical

    def __call__(self, data: _Source) -> dict[str, float]:
        given = [data] if isinstance(data, str | Path) else data
        values: dict[str, float] = {}
        for file in (file for path in given for file in self.files(Path(path))):
            table, subject = _table_and_subject(file)
            with located(table.name):
                read = _table_row(table, subject) if subject else _stats(file, self.measures)
                for name, value in read.items():
                    if not math.isclose(values.setdefault(name, value), value, rel_tol=1e-3) and not math.isnan(value):
                        raise InputError(f"another file gives another {name}. Give the files of one person and visit.")
        return values

    def files(self, path: Path) -> list[Path]:
        """The files that are read for one path."""
        if not path.is_dir():
            return [path]
        folder = path / "stats" if (path / "stats").is_dir() else path
        names = [f"{side}.{self.parcellation}.stats" for side in ("lh", "rh") if self.measures]
        if self.subcortical:
            names.append("aseg.stats")
        return [folder / name for name in names]


class ToVector(Transform):
    """From ``{name: value}`` to a MetaTensor (F,) in order of name, with the names in ``meta["names"]``.

    >>> ToVector()({"rh_insula_thickness": 3.0, "lh_insula_thickness": 2.5}).tolist()
    [2.5, 3.0]
    """

    def __call__(self, data: Mapping[str, float]) -> MetaTensor:
        names = sorted(data)
        return MetaTensor(torch.tensor([data[name] for name in names], dtype=torch.float32), meta={"names": names})


ReadStatsd = dictionary_version(ReadStats)
ToVectord = dictionary_version(ToVector)


class FreeSurfer(Modality):
    """Cortical thickness, subcortical volumes and head size, from FreeSurfer's stats files or its tables of them.

    A cell names the subject's folder. A table gives all of its columns, whatever the settings.
    """

    kind = Kind.VECTOR
    reads = "paths"
    citations = {
        "fischl2012": "@article{fischl2012, author = {Fischl, Bruce}, title = {{FreeSurfer}}, journal = {NeuroImage}, "
        "volume = {62}, number = {2}, pages = {774--781}, year = {2012}}"
    }

    parcellation: str = "aparc"
    """The cortical atlas, as in the files' names: aparc (Desikan-Killiany), aparc.DKTatlas or aparc.a2009s."""
    measures: tuple[Measure, ...] = ("thickness",)
    """For each cortical region: thickness in mm, area in mm2, volume in mm3."""
    subcortical: bool = True
    """Add the volumes of aseg.stats in mm3, and the estimated intracranial volume."""

    def transform(self) -> Compose:
        return Compose([self._reader(), ToVector()], map_items=False)

    def sources(self, path: Path) -> Iterable[Path]:
        return [_table_and_subject(file)[0] for file in self._reader().files(path)]

    def locate(self, path: Path, subject: str, visit: str) -> Path:
        """A cell may name a whole table, in which the visit's row is found by its ids."""
        if not path.is_file() or path.suffix == ".stats":
            return path
        with located(path.name):
            rows = _rows_by_visit(path, path.stat().st_mtime_ns)
            own, session = subject.removeprefix("sub-"), visit.removeprefix("ses-")
            names = rows.get((own, session)) or rows.get((own, ""), [])
            if len(names) != 1:
                raise InputError(f'{len(names)} rows are those of "{subject}". Name one, as in {path.name}#ID.')
        return Path(f"{path}#{names[0]}")

    def methods(self, records: Sequence[quality.Record] = ()) -> str:
        notes = list(dict.fromkeys(note for record in records for note in record.notes))
        taken = [note.removeprefix("Read ").removesuffix(".") for note in notes if note.startswith("Read ")]
        what = f": {'; '.join(taken)}" if taken else ""
        return f"Regional measures were taken from FreeSurfer's output [@fischl2012]{what}."

    @classmethod
    def find(cls, files: Sequence[Path]) -> Iterable[Found]:
        """Each reconstructed subject's folder or, where there is none, each row of the tables."""
        names = [file.name for file in files]
        templates = {file.parent for file, name in zip(files, names, strict=True) if name == "base-tps"}
        folders = {file.parent for file, name in zip(files, names, strict=True) if name in _SIGNS_OF_A_SUBJECT}
        subjects = {folder.parent if folder.name == "stats" else folder for folder in folders} - templates
        found = [
            _found(folder.name, (folder,), folder) for folder in sorted(subjects) if "fsaverage" not in folder.name
        ]
        return found or _in_tables([file for file, name in zip(files, names, strict=True) if _TABLE_NAME.search(name)])

    def _reader(self) -> ReadStats:
        return ReadStats(self.parcellation, self.measures, self.subcortical)


def _found(name: str, paths: tuple[Path, ...], folder: Path | None = None) -> Found:
    """Whose visit a FreeSurfer subject such as ``sub-01_ses-02.long.sub-01`` is."""
    name = name.partition(".long.")[0]
    bids = re.fullmatch(r"sub-([^_]+)(?:_ses-([^_]+))?.*", name)
    if folder and (bids or name.startswith("ses-")):
        subject, visit = subject_and_visit(folder.with_name(name) / "aseg.stats")
        return Found(subject, paths, visit)
    return Found(bids[1], paths, bids[2] or "") if bids else Found(name, paths)


def _in_tables(files: Sequence[Path]) -> Iterator[Found]:
    rows = defaultdict(list)
    for file in files:
        try:
            with file.open(encoding="utf-8-sig", errors="replace") as text:
                is_table = _TABLE_CORNER.match(text.read(200).lstrip('"'))
        except OSError:
            continue
        if is_table:
            with located(str(file)):
                for name in _table(file, file.stat().st_mtime_ns):
                    rows[file.parent, name].append(Path(f"{file}#{name}"))
    return (_found(name, tuple(paths)) for (_, name), paths in rows.items())


def _table_and_subject(path: Path) -> tuple[Path, str]:
    """Split ``table.tsv#sub-01``. A file that has ``#`` in its own name stays whole."""
    if "#" not in path.name or path.exists():
        return path, ""
    name, _, subject = path.name.rpartition("#")
    return path.parent / name, subject


def _stats(file: Path, measures: Sequence[Measure]) -> dict[str, float]:
    """The regions of one ``.stats`` file."""
    if not file.exists():
        others = sorted(other.name for other in file.parent.glob("*.stats"))
        raise InputError(
            'it does not exist. Let recon-all finish, or see the settings "parcellation" and "subcortical". '
            + choices(file.name, others)
        )
    text, _ = read_text(file)
    rows = _stats_rows(text)
    if "Volume_mm3" in rows[0]:
        quality.note("Read the volume of each segmented structure.")
        values = {row["StructName"]: _number(row["Volume_mm3"], row["StructName"]) for row in rows}
        totals = dict(re.findall(r"^# Measure (\w+),.*, *([^,\n]+),[^,\n]*$", text, re.MULTILINE))
        if head_size := totals.get(HEAD_SIZE, totals.get("IntraCranialVol")):
            quality.note("Read the estimated intracranial volume.")
            values[HEAD_SIZE] = _number(head_size, HEAD_SIZE)
        if holes := totals.get("SurfaceHoles"):
            quality.measure("Holes in the surfaces before repair", _number(holes, "SurfaceHoles"))
        return _anatomical(values)

    side = re.search(r"^# hemi ([lr]h)", text, re.MULTILINE) or re.search(r"(?<![a-z])([lr]h)[._]", file.name)
    if side is None or not all(_COLUMNS[measure] in rows[0] for measure in measures):
        raise InputError("it holds no volumes or cortical measures of one side. Give aseg.stats or ?h.aparc.stats.")
    regions = {row["StructName"]: row for row in rows}
    # FreeSurfer leaves out a region that has no vertices. It becomes a gap, so that everyone has the same features.
    usual = set(_DESIKAN_KILLIANY.split())
    is_usual = file.name.endswith("h.aparc.stats") and len(usual & regions.keys()) > 0.8 * len(usual)
    empty = sorted(usual - regions.keys()) if is_usual else []
    quality.current().empty_regions += len(empty)
    values = {}
    for measure in measures:
        quality.note(f"Read the {measure} of {len(regions) + len(empty)} cortical regions in each hemisphere.")
        for region, row in regions.items():
            values[f"{side[1]}_{region}_{measure}"] = _number(row[_COLUMNS[measure]], region)
        values |= {f"{side[1]}_{region}_{measure}": math.nan for region in empty}
    return values


def _stats_rows(text: str) -> list[dict[str, str]]:
    """The table of a ``.stats`` file, with at least one row."""
    header = re.search(r"^# ColHeaders\b(.*\bStructName\b.*)", text, re.MULTILINE)
    if header is None:
        raise InputError(
            'it has no "# ColHeaders" line, so it is not a FreeSurfer stats file. For a table of many people, '
            "name the row too, as in thickness.tsv#sub-01."
        )
    names, rows = header[1].split(), []
    for number, line in enumerate(text.split("\n"), 1):
        cells = line.split()
        if not cells or cells[0].startswith("#"):
            continue
        if len(cells) != len(names):
            raise InputError(f"line {number} has {len(cells)} cells for {len(names)} columns. Copy the file again.")
        rows.append(dict(zip(names, cells, strict=True)))
    declared = re.search(r"^# NRows +(\d{1,9})", text, re.MULTILINE)
    if not rows or (declared and int(declared[1]) != len(rows)):
        raise InputError(f"its table is cut short, after {len(rows)} regions. Copy the file again.")
    return rows


def _table_row(file: Path, subject: str) -> dict[str, float]:
    if not file.is_file():
        raise InputError("it does not exist. Check the path.")
    rows = _table(file, file.stat().st_mtime_ns)
    if subject not in rows:
        raise InputError(f'it has no row for "{subject}". {choices(subject, rows)}')
    quality.note("Read every column of its summary tables.")
    return _anatomical({name: _number(cell, name) for name, cell in rows[subject].items()})


@lru_cache(maxsize=8)
def _table(file: Path, _modified: int) -> dict[str, dict[str, str]]:
    """Each subject's cells. The table is read once for all of its people, until it changes."""
    table = read_table(file)
    if len(table.columns) == 1:  # Written with --delimiter space.
        grid = [line.split() for line in (table.columns[0], *table.contents[0])]
        if len(set(map(len, grid))) > 1:
            raise InputError("its rows differ in length. Write the table again.")
    else:
        columns = [table.contents[0], *map(table.values, table.columns[1:])]
        grid = [list(table.columns), *map(list, zip(*columns, strict=True))]
    if any(_REGION.match(row[0]) for row in grid[1:]):  # Written with --transpose.
        grid = list(map(list, zip(*grid, strict=True)))
    header, *rows = grid
    # A subject may have been given as a path to its folder, or to its stats file.
    names = [Path(row[0].partition("/stats/")[0]).name for row in rows]
    if len(set(names)) < len(names) or len(header) < 2:
        raise InputError("it needs one row for each subject, and a column for each region. Write the table again.")
    return {name: dict(zip(header[1:], row[1:], strict=True)) for name, row in zip(names, rows, strict=True)}


@lru_cache(maxsize=8)
def _rows_by_visit(file: Path, modified: int) -> dict[tuple[str, str], list[str]]:
    rows = defaultdict(list)
    for name in _table(file, modified):
        found = _found(name, ())
        rows[found.subject, found.visit].append(name)
    return dict(rows)


def _anatomical(values: Mapping[str, float]) -> dict[str, float]:
    """With one name for a structure in every version of FreeSurfer."""
    renamed = {"eTIV": HEAD_SIZE, "IntraCranialVol": HEAD_SIZE}
    return {
        renamed.get(name, name.removesuffix("-Proper")): value
        for name, value in values.items()
        if not _NOT_ANATOMY.fullmatch(name)
    }


def _number(cell: str, name: str) -> float:
    """A table's thickness of 0 is how FreeSurfer fills in a region that it lacks."""
    if is_gap(cell):
        return math.nan
    try:
        value = float(cell)
    except ValueError:
        value = math.inf
    if not abs(value) < 1e30:
        raise InputError(f'{name} is "{cell[:40]}", which is not a number. Correct it.')
    return math.nan if value == 0 and name.endswith("_thickness") else value
