"""A study file for a new cohort table, and the commands that train on the table or score it."""

import shlex
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from neurobraid.contracts import Kind, Modality, Model
from neurobraid.files import atomic
from neurobraid.host import installed
from neurobraid.shipped import shipped_bundles
from neurobraid.tables import casefold, category_key, is_unknown
from neurobraid.tables.categories import ordered, unified

LABEL_NAMES = ("label", "diagnosis", "dx", "dx_group", "research group", "group", "class", "status", "outcome")
CONTROLS = frozenset({"control", "controls", "healthy", "healthy control", "hc", "cn", "nc", "normal", "benign", "no"})
BLANKS = ("MODALITY", "COLUMN", "DISEASE")
"""What the study file holds where only the user knows the value."""


def next_steps(cohort: Path, columns: Mapping[str, Sequence[str]], modalities: Mapping[str, str]) -> list[str]:
    """Write a study file beside a cohort table, unless the user has one there, and say what to run.

    Args:
        cohort: The table's file.
        columns: Its cells.
        modalities: For each column of scans, the modality that found them; "" where a pattern did.
    """
    study = {"cohort": str(cohort), **_label(columns), **_model_and_views(columns, modalities)}
    text = yaml.safe_dump(study, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)
    path = cohort.with_suffix(".yaml")
    if not path.exists() or _is_unedited(path):
        with atomic(path) as draft:
            draft.write_text(_signed(text), encoding="utf-8")
        lines = [f"Wrote {path}, a first study of it:"]
    else:
        lines = [f"{path} exists, and is left as you wrote it. A first study of this table would be:"]
    lines += [f"  {line}" for line in text.splitlines()]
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
    names = {casefold(name): name for name in columns}
    label = next((names[name] for name in LABEL_NAMES if name in names), None)
    if label is None:
        return {"label": "COLUMN", "positive": "DISEASE"}
    classes = ordered(unified([cell for cell in columns[label] if not is_unknown(cell)]))
    if len(classes) != 2 or classes == ["0", "1"]:
        return {"label": label}
    ill = [name for name in classes if category_key(name) not in CONTROLS]
    return {"label": label, "positive": ill[0] if len(ill) == 1 else "DISEASE"}


def _model_and_views(columns: Mapping[str, Sequence[str]], modalities: Mapping[str, str]) -> dict[str, Any]:
    """The shipped recipe that suits most of the scans, with a view for each column that its model can read."""
    filled = {name: {row for row, cell in enumerate(columns[name]) if cell} for name in modalities}
    anatomies = [
        name
        for name, modality in modalities.items()
        if modality and getattr(modality_class(modality), "is_anatomy", False)
    ]
    guided = [
        name
        for name, modality in modalities.items()
        if modality and getattr(modality_class(modality), "takes_anatomy", False)
    ]
    anatomy = max(anatomies, key=len, default=None) if guided else None  # The longer name is "..._nearest".
    # Scans that guide others are a view themselves only if some visit has nothing else.
    others = set().union(*(rows for name, rows in filled.items() if name not in anatomies))
    wanted = {
        name: modality
        for name, modality in modalities.items()
        if not (anatomy and name in anatomies and filled[name] <= others)
    }

    recipes = [
        yaml.safe_load((folder / "configs" / "train.yaml").read_text(encoding="utf-8"))
        for folder in shipped_bundles().values()
    ]
    recipe = max(recipes, key=lambda recipe: _suitability(recipe, wanted))
    views = {}
    for column, modality in wanted.items():
        if _can_read(recipe, modality):
            own = _own_views(recipe, modality) or {column: {"modality": modality or "MODALITY"}}
            for name, view in own.items():
                view = {key: value for key, value in view.items() if key != "optional"} | {"column": column}
                if anatomy and column in guided:
                    view["anatomy"] = anatomy
                views[column if len(own) == 1 else f"{column}_{name}"] = view

    study: dict[str, Any] = {"model": {"name": recipe["model"]["name"]}, "views": views}
    if len({view["column"] for view in views.values()}) > 1 and "main_view" in recipe:
        main_views = _covering({name: filled[view["column"]] for name, view in views.items()}, list(recipe["views"]))
        study["main_view"] = main_views[0] if len(main_views) == 1 else main_views
    return study


def _own_views(recipe: Mapping[str, Any], modality: str) -> dict[str, dict[str, Any]]:
    return {name: view for name, view in recipe["views"].items() if view["modality"] == modality}


def _can_read(recipe: Mapping[str, Any], modality: str) -> bool:
    """Whether the recipe's model accepts what a modality gives. Files that a pattern found are taken for matrices."""
    model = installed().offer(Model, recipe["model"]["name"]).plugin
    assert issubclass(model, Model)
    if not modality:
        return Kind.MATRIX in model.accepts
    plugin = modality_class(modality)
    if plugin.default_connectome and Kind.MATRIX in model.accepts:
        return True
    return (Kind.VECTOR if plugin.kind is Kind.VOLUME else plugin.kind) in model.accepts


def _suitability(recipe: Mapping[str, Any], modalities: Mapping[str, str]) -> tuple[int, int]:
    """How many columns a recipe can read, and how many of them it was made for."""
    readable = sum(_can_read(recipe, modality) for modality in modalities.values())
    return readable, sum(bool(_own_views(recipe, modality)) for modality in modalities.values())


def _covering(rows: Mapping[str, set[int]], usual: Sequence[str]) -> list[str]:
    """A few views that leave no row without one: the fullest first, and of equals the recipe's first."""
    names = sorted(rows, key=lambda name: usual.index(name) if name in usual else len(usual))
    chosen, waiting = [], set().union(*rows.values())
    while waiting:
        counts = {name: len(rows[name] & waiting) for name in names}
        chosen.append(max(names, key=counts.__getitem__))
        waiting -= rows[chosen[-1]]
    return chosen
