"""From older formats of a trained bundle to today's. A plugin migrates its own settings and state."""

import re
from pathlib import Path
from typing import Any

import torch

from neurobraid.bundle.manifest import ATLAS

State = dict[str, Any]


def from_format_1(manifest: dict[str, Any], state: State, root: Path) -> tuple[dict[str, Any], State]:
    """Format 1 knew classes alone, one main view, and one atlas for all views."""
    atlas, main_view = manifest.pop("atlas"), manifest.pop("main_view")
    spaces = sorted({space for file in (root / ATLAS).glob("*") for space in re.findall(r"_space-(\w+)", file.name)})
    manifest |= {
        "task": "classification",
        "main_views": [main_view] if main_view else [],
        "adjustment": {"sites": len(manifest["sites"]) if manifest.pop("harmonised") else 0},
    }
    if atlas is not None:
        manifest["views"] = {name: {**spec, "atlas": atlas} for name, spec in manifest["views"].items()}
        manifest["atlas_spaces"] = dict.fromkeys(manifest["views"], spaces)
        manifest["corrections"] = [
            "The bundle was trained before registration and parcellation were corrected, so scans may be read "
            "otherwise than in training. Train it again."
        ]
    state = {**state, "calibration.thresholds": state["calibration.shares"]}
    for name in manifest["views"]:
        steps = f"preprocessing.views.view_{name}"
        state[f"{steps}.typical.variance"] = torch.empty(0)
        if manifest["shapes"][name]["kind"] == "vector":
            state |= {f"{steps}.standardise.{part}": state.pop(f"{steps}.step.{part}") for part in ("mean", "gain")}
    return manifest, state


MIGRATIONS = {1: from_format_1}
"""Each takes its format to the next."""
