"""A trained bundle as it is read back.

Users' text (classes, columns, regions) lives in ``models/manifest.json``, which MONAI never parses.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from neurobraid.contracts import Model, Network, Shape, Task
from neurobraid.data.cache import file_digest
from neurobraid.data.views import View, make_view, named
from neurobraid.errors import InputError, Problems, located
from neurobraid.host import HOOKS, installed
from neurobraid.imaging.atlas import Atlas
from neurobraid.progress import say
from neurobraid.training.calibration import Calibration
from neurobraid.training.preprocessing import Preprocessing

FORMAT_VERSION = 1
MANIFEST = Path("models/manifest.json")
WEIGHTS = Path("models/model.pt")
ATLAS = Path("models/atlas")
FILES = Path("models/files")


class Requirement(BaseModel):
    """A plugin that scoring needs."""

    kind: str
    name: str
    distribution: str
    release: str
    version: int


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    requires: list[Requirement]
    model: dict[str, Any]
    shapes: dict[str, Shape]
    """Of every view that the network was trained on."""
    main_view: str | None
    views: dict[str, dict[str, Any]]
    """Those that are scored."""
    classes: tuple[str, ...]
    columns: dict[str, str | None]
    sites: list[str]
    harmonised: bool
    atlas: str | None
    people: int
    weights_digest: str
    salt: str
    seen: list[str]
    """Salted hashes of the scans that the weights have been trained on."""

    @cached_property
    def _seen(self) -> frozenset[str]:
        return frozenset(self.seen)

    def has_seen(self, marks: Iterable[str]) -> bool:
        return any(salted(self.salt, mark) in self._seen for mark in marks)


def salted(salt: str, mark: str) -> str:
    return hashlib.sha256(f"{salt}{mark}".encode()).hexdigest()[:24]


class Predictor(nn.Module):
    """All that was fitted: from extracted views to calibrated probabilities."""

    def __init__(self, preprocessing: Preprocessing, network: Network, calibration: Calibration) -> None:
        super().__init__()
        self.preprocessing, self.network, self.calibration = preprocessing, network, calibration

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """(B, classes) for B visits that have each of the given views, from a site that is not harmonised."""
        sites = torch.full((len(next(iter(inputs.values()))),), -1)
        prepared = {name: self.preprocessing.of(name)(values.float(), sites) for name, values in inputs.items()}
        present = {name: torch.ones_like(sites, dtype=torch.bool) for name in inputs}
        return self.calibration(self.network(prepared, present)["logits"])


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    views: dict[str, View]
    predictor: Predictor


def load_bundle(root: Path) -> Bundle:
    """``root`` is a bundle's folder, or that of the run that wrote it."""
    root = root / "bundle" if (root / "bundle" / MANIFEST).is_file() else root
    with located(str(root)):
        manifest = _manifest(root)
        _check_plugins(manifest.requires)
        atlas = None if manifest.atlas is None else Atlas(manifest.atlas, root / ATLAS)
        files = {file.relative_to(root).as_posix(): str(file) for file in (root / FILES).glob("*")}
        views = {name: make_view(name, renamed(spec, files), atlas) for name, spec in manifest.views.items()}
        model = installed().create(Model, *named(manifest.model, '"model"'))
        predictor = Predictor(
            Preprocessing(views, len(manifest.sites) * manifest.harmonised),
            model.network(Task(manifest.shapes, len(manifest.classes), manifest.main_view)),
            Calibration(len(manifest.classes)),
        )
        if not (root / WEIGHTS).is_file() or file_digest(root / WEIGHTS) != manifest.weights_digest:
            raise InputError(f"{WEIGHTS} is missing or damaged. Copy the whole bundle again.")
        state = torch.load(root / WEIGHTS, map_location="cpu", weights_only=True)
        try:
            predictor.load_state_dict(state)
        except RuntimeError:
            releases = ", ".join(sorted({f"{need.distribution}=={need.release}" for need in manifest.requires}))
            raise InputError(f"its weights do not fit the installed model. Install {releases}.") from None
    return Bundle(manifest, views, predictor.eval())


def renamed(settings: Any, names: Mapping[str, str]) -> Any:
    """Settings with some texts replaced: files have one name inside a bundle, and another on this machine."""
    if isinstance(settings, dict):
        return {key: renamed(value, names) for key, value in settings.items()}
    if isinstance(settings, list):
        return [renamed(value, names) for value in settings]
    return names.get(settings, settings) if isinstance(settings, str) else settings


def _manifest(root: Path) -> Manifest:
    if not (root / MANIFEST).is_file():
        raise InputError(f'it is not a trained bundle, as it has no {MANIFEST}. Give the folder "bundle" of a run.')
    try:
        content = json.loads((root / MANIFEST).read_bytes())
        if (version := int(content["format_version"])) <= FORMAT_VERSION:
            return Manifest.model_validate(content)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{MANIFEST} is damaged. Copy the whole bundle again.") from None
    raise InputError(
        f"it was written by a newer neurobraid, in format {version}, and this one reads up to format "
        f"{FORMAT_VERSION}. Upgrade neurobraid."
    )


def _check_plugins(requires: Iterable[Requirement]) -> None:
    problems, host = Problems(), installed()
    contracts = {contract.__name__.lower(): contract for contract in HOOKS}
    for need in requires:
        offer = host.offered(contracts[need.kind]).get(need.name)
        what, install = f'the {need.kind} "{need.name}"', f"Install {need.distribution}=={need.release}."
        if offer is None:
            faults = [fault for fault in host.faults if f'"{need.distribution}"' in fault]
            problems.add(
                f"it needs {what}, " + (f"but {faults[0]}" if faults else f"which is not installed. {install}")
            )
        elif offer.distribution != need.distribution:
            problems.add(f"it needs {what} of {need.distribution}, not that of {offer.distribution}. {install}")
        elif offer.plugin.version != need.version:
            say(f"The bundle was trained with version {need.version} of {what}, and {offer.plugin.version} is "
                f"installed, which may give other scores. {install}")  # fmt: skip
    problems.raise_if_any()
