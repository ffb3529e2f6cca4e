"""The commands that train on a new cohort table, or score it."""

import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from neurobraid.contracts import Kind, Modality
from neurobraid.host import installed
from neurobraid.shipped import shipped_bundles
from neurobraid.tables.categories import key, ordered, unified

RUN = "python -m monai.bundle run --config_file"
LABEL_NAMES = ("label", "diagnosis", "dx", "dx_group", "group", "class", "status", "outcome")
CONTROLS = frozenset({"control", "controls", "healthy", "healthy control", "hc", "cn", "nc", "normal", "benign", "no"})


def next_steps(cohort: Path, columns: Mapping[str, Sequence[str]], scans: Sequence[str]) -> list[str]:
    """``scans`` are the columns of files. One that was found by a pattern has no known modality."""
    offers = installed().offered(Modality)
    known = [name for name in scans if name in offers]
    not_connectomes = [
        name for name in known if getattr(offers[name].plugin, "kind", None) in (Kind.IMAGE, Kind.VECTOR)
    ]
    bundle = "cross_view_gat" if not_connectomes and len(not_connectomes) == len(scans) else "mx_arm"
    used = [name for name in scans if bundle != "mx_arm" or name not in not_connectomes]
    defaults = _default_views(bundle)
    words = ["--cohort", str(cohort), "--output_dir", "runs/first", *_label(columns)]
    if not set(used) <= set(defaults):
        views = {name: defaults.get(name, {"modality": name if name in known else "MODALITY"}) for name in used}
        words += ["--views", json.dumps(views)]
    if bundle == "mx_arm" and len(used) > 1 and next(iter(defaults), None) not in used:
        words += ["--main_view", max(used, key=lambda name: sum(map(bool, columns[name])))]
    blanks = [blank for blank in ("MODALITY", "COLUMN", "DISEASE") if any(blank in word for word in words)]
    lines = [
        f"Next, train{', with your own value for ' + ' and '.join(blanks) if blanks else ''}:",
        f"  neurobraid init {bundle} {bundle}",
        f"  {RUN} {bundle}/configs/train.yaml {shlex.join(words)}",
    ]
    if "COLUMN" in blanks:
        scoring = shlex.join(["--cohort", str(cohort), "--output_dir", "runs/new"])
        lines += ["Or score it with a trained bundle:", f"  {RUN} runs/first/bundle/configs/inference.json {scoring}"]
    return lines


def _default_views(bundle: str) -> dict[str, Any]:
    """Keyed by the column that each one reads."""
    config = shipped_bundles()[bundle] / "configs" / "train.yaml"
    views = yaml.safe_load(config.read_text(encoding="utf-8"))["views"]
    return {view.get("column", name): view for name, view in views.items()}


def _label(columns: Mapping[str, Sequence[str]]) -> list[str]:
    names = {key(name): name for name in columns}
    if (label := next((names[name] for name in LABEL_NAMES if name in names), None)) is None:
        return ["--label", "COLUMN", "--positive", "DISEASE"]
    words = [] if key(label) == "label" else ["--label", label]
    classes = ordered(unified(columns[label]))
    if len(classes) == 2 and classes != ["0", "1"]:
        ill = [name for name in classes if key(name) not in CONTROLS]
        words += ["--positive", ill[0] if len(ill) == 1 else "DISEASE"]
    return words
