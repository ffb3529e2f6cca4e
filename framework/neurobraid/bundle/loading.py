"""Reads a trained bundle."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from neurobraid.bundle.manifest import (
    ATLAS,
    BASELINES,
    FILES,
    FORMAT_VERSION,
    MANIFEST,
    WEIGHTS,
    Bundle,
    Manifest,
    renamed,
)
from neurobraid.bundle.migrations import MIGRATIONS, State
from neurobraid.contracts import Connectome, Modality, Model, Plugin
from neurobraid.data.cache import file_digest
from neurobraid.data.view_settings import make_view
from neurobraid.data.views import COVARIATES, View
from neurobraid.errors import InputError, Problems, located
from neurobraid.host import HOOKS, installed, named
from neurobraid.imaging.atlas import Atlas
from neurobraid.training.estimator import Estimator
from neurobraid.training.preprocessing import Adjustment

CONTRACTS = {contract.__name__.lower(): contract for contract in HOOKS}
DAMAGED = "is missing or damaged. Copy the whole bundle again."


def load_bundle(root: Path) -> Bundle:
    """``root`` is a bundle's folder, or that of the run that wrote it.

    Raises:
        InputError: If it is no trained bundle, is damaged or too new, or needs a plugin that is not installed.
    """
    root = root / "bundle" if (root / "bundle" / MANIFEST).is_file() else root
    with located(str(root)):
        manifest, state = _read(root)
        _check_plugins(manifest)
        views = {name: _view(name, spec, manifest, root) for name, spec in manifest.views.items()}
        estimator = _estimator(manifest, manifest, state, views, manifest.adjustment)
        states = _weights(root, BASELINES, manifest.baselines_digest) if manifest.baselines else {}
        adjustment = Adjustment(**vars(manifest.adjustment) | {"local": False})
        baselines = {
            name: _estimator(stored, manifest, states[name], views, adjustment)
            for name, stored in manifest.baselines.items()
        }
    corrections = dict.fromkeys([*manifest.corrections, *_changed_plugins(manifest)])
    return Bundle(
        manifest.model_copy(update={"corrections": list(corrections)}), views, estimator, baselines, root.absolute()
    )


def _read(root: Path) -> tuple[Manifest, State]:
    if not (root / MANIFEST).is_file():
        raise InputError(f'it is not a trained bundle, as it has no {MANIFEST}. Give the folder "bundle" of a run.')
    try:
        content = json.loads((root / MANIFEST).read_bytes())
        version = int(content["format_version"])
        if version > FORMAT_VERSION:
            raise InputError(
                f"it was written by a newer neurobraid, in format {version}, and this one reads up to format "
                f"{FORMAT_VERSION}. Upgrade neurobraid."
            )
        state = _weights(root, WEIGHTS, content["weights_digest"])
        for older in range(version, FORMAT_VERSION):
            content, state = MIGRATIONS[older](content, state, root)
        return Manifest.model_validate(content), state
    except InputError:
        raise
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{MANIFEST} {DAMAGED}") from None


def _weights(root: Path, file: Path, digest: str) -> State:
    if not (root / file).is_file() or file_digest(root / file) != digest:
        raise InputError(f"{file} {DAMAGED}")
    return dict(torch.load(root / file, map_location="cpu", weights_only=True))


def _migrated(
    contract: type[Plugin], name: str, settings: dict[str, Any], state: State, manifest: Manifest
) -> tuple[dict[str, Any], State]:
    plugin = installed().offer(contract, name).plugin
    for need in manifest.requires:
        if (CONTRACTS[need.kind], need.name) == (contract, name) and need.version < plugin.version:
            return plugin.migrate(settings, state, need.version)
    return settings, state


def _view(name: str, spec: Mapping[str, Any], manifest: Manifest, root: Path) -> View:
    files = {file.relative_to(root).as_posix(): str(file.absolute()) for file in (root / FILES).glob("*")}
    spec = _migrated(Modality, spec["modality"], renamed(spec, files), {}, manifest)[0]
    if spec["connectome"]:
        spec["connectome"] = _migrated(Connectome, spec["connectome"]["name"], spec["connectome"], {}, manifest)[0]
    source = spec.pop("atlas", None)
    return make_view(name, spec, None if source is None else Atlas(source, root.absolute() / ATLAS))


def _estimator(
    stored: Any, manifest: Manifest, state: State, views: Mapping[str, View], adjustment: Adjustment
) -> Estimator:
    """``stored`` is the manifest, or one of its baselines."""
    plugin, settings = named(stored.model, '"model"')
    own = {key.removeprefix("network."): value for key, value in state.items() if key.startswith("network.")}
    settings, own = _migrated(Model, plugin, settings, own, manifest)
    state = {key: value for key, value in state.items() if not key.startswith("network.")}
    state |= {f"network.{key}": value for key, value in own.items()}
    model = installed().create(Model, plugin, settings)
    given = (COVARIATES,) if model.on_covariates else None
    estimator = Estimator(
        plugin, model, plugin=plugin, views=given, main_views=stored.main_views, adjustment=adjustment
    )
    outcome = manifest.make_outcome()
    scored = {name: views[name] for name in model.scored_on(estimator.task(stored.shapes, outcome))}
    try:
        return estimator.restored(stored.shapes, scored, outcome, state)
    except RuntimeError:
        releases = ", ".join(sorted({f"{need.distribution}=={need.release}" for need in manifest.requires}))
        raise InputError(f"its weights do not fit the installed model. Install {releases}.") from None


def _check_plugins(manifest: Manifest) -> None:
    problems, host = Problems(), installed()
    for need in manifest.requires:
        offer = host.offered(CONTRACTS[need.kind]).get(need.name)
        what, install = f'the {need.kind} "{need.name}"', f"Install {need.distribution}=={need.release}."
        faults = [fault for fault in host.faults if f'"{need.distribution}"' in fault]
        if offer is None and faults:
            problems.add(f"it needs {what}, but {faults[0]}")
        elif offer is None:
            problems.add(f"it needs {what}, which is not installed. {install}")
        elif offer.distribution != need.distribution:
            problems.add(f"it needs {what} of {need.distribution}, not that of {offer.distribution}. {install}")
    problems.raise_if_any()


def _changed_plugins(manifest: Manifest) -> Iterator[str]:
    """A model that migrates its state gives the scores that it gave. A reader that has changed may not."""
    needs: Iterable[Any] = manifest.requires
    for need in needs:
        plugin = installed().offer(CONTRACTS[need.kind], need.name).plugin
        migrates = issubclass(plugin, Model) and plugin.migrate.__func__ is not Plugin.migrate.__func__  # type: ignore[attr-defined]
        if plugin.version < need.version or (plugin.version > need.version and not migrates):
            yield (
                f'The bundle was trained with version {need.version} of the {need.kind} "{need.name}", which has been '
                f"corrected or changed since: version {plugin.version} is installed, and may give other scores. "
                f"Train it again, or install {need.distribution}=={need.release}."
            )
