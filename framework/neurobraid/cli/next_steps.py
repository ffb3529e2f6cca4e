"""A study file for a new cohort table, and the commands that train on the table or score it."""

import shlex
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from neurobraid.cohort.labels import classes_of, disease, label_column, unlabelled
from neurobraid.contracts import Kind, Modality, Model
from neurobraid.files import atomic
from neurobraid.host import installed
from neurobraid.shipped import shipped_bundles

VOXEL_MM = 4
LINES_SHOWN = 25
BLANKS = ("MODALITY", "COLUMN", "DISEASE")
"""What the study file holds where only the user knows the value."""


def next_steps(cohort: Path, columns: Mapping[str, Sequence[str]], modalities: Mapping[str, str]) -> list[str]:
    """Write a study file beside a cohort table, unless the user has one there, and say what to run.

    Args:
        cohort: The table's file.
        columns: Its cells.
        modalities: For each column of scans, the modality that found them; "" where a pattern did.
    """
    study: dict[str, Any] = {"cohort": str(cohort), **_label(columns), **_model_and_views(columns, modalities)}
    people, _ = unlabelled(columns)
    if people:
        study["exclude"] = people
    text = yaml.safe_dump(study, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)
    path = cohort.with_suffix(".yaml")
    if not path.exists() or _is_unedited(path):
        with atomic(path) as draft:
            draft.write_text(_signed(text), encoding="utf-8")
        lines = [f"Wrote {path}, a first study of it:"]
    else:
        lines = [f"{path} exists, and is left as you wrote it. A first study of this table would be:"]
    lines += [f"  {line}" for line in text.splitlines()[:LINES_SHOWN]]
    blanks = [blank for blank in BLANKS if f": {blank}" in text]
    lines.append(f"Next, put your own {' and '.join(blanks)} in {path}, and train:" if blanks else "Next, train:")
    lines.append(f"  neurobraid train {shlex.quote(str(path))} -o runs/first")
    if "COLUMN" in blanks:
        lines.append("Or score the table with a trained bundle:")
        lines.append(f"  neurobraid predict runs/first/bundle {shlex.quote(str(cohort))} -o runs/new")
    return lines


def modality_class(name: str) -> type[Modality]:
    """The installed modality of this name."""
    plugin = installed().offer(Modality, name).plugin
    assert issubclass(plugin, Modality)
    return plugin


def _signed(study: str) -> str:
    """With a checksum in a first line, by which an edit is noticed."""
    checksum = zlib.crc32(study.encode())
    return f"# From neurobraid cohort ({checksum:08x}), which leaves it alone once it is edited.\n{study}"


def _is_unedited(path: Path) -> bool:
    text = path.read_text(encoding="utf-8", errors="replace")
    return text == _signed(text.partition("\n")[2])


def _label(columns: Mapping[str, Sequence[str]]) -> dict[str, str]:
    label = label_column(columns)
    if label is None:
        return {"label": "COLUMN", "positive": "DISEASE"}
    classes = classes_of(columns[label])
    if len(classes) != 2 or classes == ["0", "1"]:
        return {"label": label}
    return {"label": label, "positive": disease(classes) or "DISEASE"}


def _model_and_views(columns: Mapping[str, Sequence[str]], modalities: Mapping[str, str]) -> dict[str, Any]:
    """The shipped recipe that suits most of the scans, with a view for each column that its model can read."""
    filled = {name: {row for row, cell in enumerate(columns[name]) if cell} for name in modalities}
    anatomies = [name for name, modality in modalities.items() if modality and modality_class(modality).is_anatomy]
    guided = [name for name, modality in modalities.items() if modality and modality_class(modality).takes_anatomy]
    anatomy = max(anatomies, key=len, default=None) if guided else None  # The longer name is "..._nearest".
    # Anatomical scans are a view themselves only if some visit has nothing else.
    others = set().union(*(rows for name, rows in filled.items() if name not in anatomies))
    wanted = {
        name: modality for name, modality in modalities.items() if not (name in anatomies and filled[name] <= others)
    }

    recipes = [
        yaml.safe_load((folder / "configs" / "train.yaml").read_text(encoding="utf-8"))
        for folder in shipped_bundles().values()
    ]
    recipe = max(recipes, key=lambda recipe: _suitability(recipe, wanted))
    views: dict[str, dict[str, Any]] = {}
    read = {}
    for column, modality in wanted.items():
        if _can_read(recipe, modality):
            read[column] = filled[column]
            views |= _views(recipe, column, modality, anatomy if column in guided else None)
    study: dict[str, Any] = {"model": {"name": recipe["model"]["name"]}, "views": views}
    # A recipe's default main view is its first, which will do only if every visit has it.
    first = next(iter(recipe["views"]))
    if len(read) > 1 and read.get(first) != set().union(*read.values()):
        study["main_view"] = list(views)
    return study


def _views(recipe: Mapping[str, Any], column: str, modality: str, anatomy: str | None) -> dict[str, dict[str, Any]]:
    """The views of one column: the recipe's own for its modality, or else a plain one."""
    plain: dict[str, Any] = {"modality": modality or "MODALITY"}
    if modality and modality_class(modality).is_anatomy and Kind.VOLUME in _model_class(recipe).accepts:
        plain["voxel_mm"] = VOXEL_MM  # Regional means of its intensity would say little.
    own = _own_views(recipe, modality) or {column: plain}
    views = {}
    for name, view in own.items():
        view = {key: value for key, value in view.items() if key not in ("optional", "column")}
        if anatomy:
            view["anatomy"] = anatomy
        if len(own) == 1:
            views[column] = view
        else:
            views[f"{column}_{name}"] = view | {"column": column}
    return views


def _own_views(recipe: Mapping[str, Any], modality: str) -> dict[str, dict[str, Any]]:
    return {name: view for name, view in recipe["views"].items() if view["modality"] == modality}


def _model_class(recipe: Mapping[str, Any]) -> type[Model]:
    model = installed().offer(Model, recipe["model"]["name"]).plugin
    assert issubclass(model, Model)
    return model


def _can_read(recipe: Mapping[str, Any], modality: str) -> bool:
    """Whether the recipe's model accepts what a modality gives. Files that a pattern found are taken for matrices."""
    accepts = _model_class(recipe).accepts
    if not modality:
        return Kind.MATRIX in accepts
    plugin = modality_class(modality)
    if plugin.default_connectome and Kind.MATRIX in accepts:
        return True
    return (Kind.VECTOR if plugin.kind is Kind.VOLUME else plugin.kind) in accepts


def _suitability(recipe: Mapping[str, Any], modalities: Mapping[str, str]) -> tuple[int, int]:
    """How many columns a recipe can read, and how many of them it was made for."""
    readable = sum(_can_read(recipe, modality) for modality in modalities.values())
    return readable, sum(bool(_own_views(recipe, modality)) for modality in modalities.values())
