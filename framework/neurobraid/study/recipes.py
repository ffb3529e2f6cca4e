"""A study's defaults: those of the shipped bundle that its model belongs to."""

import re
from collections.abc import Mapping
from copy import deepcopy
from functools import cache
from typing import Any

import yaml

from neurobraid.errors import InputError, choices
from neurobraid.shipped import DEFAULT_BUNDLE, shipped_bundles
from neurobraid.study.config import StudyConfig


@cache
def _recipe(bundle: str) -> dict[str, Any]:
    config = yaml.safe_load((shipped_bundles()[bundle] / "configs" / "train.yaml").read_bytes())
    return {key: value for key, value in config.items() if key in StudyConfig.model_fields}


def with_defaults(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """The layers, each laid over those before it, and all over the recipe that their ``model`` picks.

    As in MONAI, a key replaces its whole value, and ``model::dropout`` changes one nested value.

    >>> with_defaults({"model": "cross_view_gat", "model::heads": 2})["model"]
    {'name': 'cross_view_gat', 'heads': 2}
    """
    named = [layer[key] for layer in layers for key in layer if key in ("model", "model::name") and layer[key]]
    name = named[-1].get("name") if named and isinstance(named[-1], Mapping) else next(reversed(named), None)
    settings = deepcopy(_recipe(name if name in list(shipped_bundles()) else DEFAULT_BUNDLE))
    for key, value in (pair for layer in layers for pair in layer.items()):
        _set(settings, re.split("::|#", str(key)), value, key)
    return settings


def _set(settings: dict[str, Any], path: list[str], value: Any, key: str) -> None:
    first, *rest = path
    if not rest:
        settings[first] = value
        return
    if first not in settings:
        raise InputError(f'"{key}" changes a part of "{first}", which is not there. {choices(first, settings)}')
    inner = settings[first]
    if not isinstance(inner, Mapping | str | None):
        raise InputError(f'"{key}" changes a part of "{first}", which has no named parts. Give its whole value.')
    settings[first] = {"name": inner} if isinstance(inner, str) else dict(inner or {})
    _set(settings[first], rest, value, key)
