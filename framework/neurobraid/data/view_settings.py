"""From an entry under the key ``views`` to a view."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

from monai.transforms import Compose, MapTransform, RandomizableTrait
from pydantic import BeforeValidator, Field

from neurobraid.contracts import Component, Connectome, Context, Kind, Modality
from neurobraid.contracts.component import Wired, made
from neurobraid.contracts.plugin import Settings, one_or_more
from neurobraid.data.views import View
from neurobraid.errors import InputError, located
from neurobraid.host import installed, named
from neurobraid.imaging.atlas import Atlas

Names = Annotated[tuple[str, ...], BeforeValidator(one_or_more)]


class _ViewKeys(Settings):
    """The keys of a view that are not its modality's."""

    modality: str
    """Give it as in {modality: matrix}. See: neurobraid plugins"""
    connectome: Literal[False] | str | dict[str, Any] | None = None
    column: Names | None = None
    columns: Names | None = None
    registers: bool | None = Field(None, alias="register")
    optional: bool = False
    transform: Annotated[tuple[Component, ...], BeforeValidator(one_or_more)] = ()
    augment: Annotated[tuple[Wired, ...], BeforeValidator(one_or_more)] = ()
    atlas: Names | None = None
    voxel_mm: Annotated[float, Field(ge=1, le=20)] | None = None
    anatomy: str | None = None


VIEW_KEYS = tuple(field.alias or name for name, field in _ViewKeys.model_fields.items())


def make_view(
    name: str, spec: Mapping[str, Any], atlas: Atlas | None, *, accepts: Collection[Kind] = tuple(Kind)
) -> View:
    """Build a view from its settings, for a model that ``accepts`` these kinds.

    Args:
        name: The view's key under ``views``.
        spec: Its settings.
        atlas: The study's atlas. The view's own ``atlas`` wins.
        accepts: Where the modality's own kind is not among them, its default connectome is built.

    Raises:
        InputError: With one line for each wrong setting.
    """
    if not re.fullmatch(r"\w[\w-]*", name):
        raise InputError("a view's name may hold only letters, digits, _ and -. Rename it, and give its column.")
    host = installed()
    own = host.offer(Modality, spec["modality"]).plugin.model_fields if isinstance(spec.get("modality"), str) else {}
    view_keys = [key for key in VIEW_KEYS if key not in own]
    keys = _ViewKeys.configure({key: spec[key] for key in view_keys if spec.get(key) is not None})
    settings = {key: value for key, value in spec.items() if key not in view_keys}
    atlas = atlas if keys.atlas is None else Atlas(keys.atlas)
    context = Context(atlas, keys.registers, voxel_mm=keys.voxel_mm)
    modality = host.create(Modality, keys.modality, settings, siblings=VIEW_KEYS).within(context)
    connectome_name, connectome = _builder(keys, modality, accepts)
    _check_transforms(keys)
    view = View(
        name,
        _columns(name, keys, modality),
        keys.modality,
        modality,
        connectome_name,
        connectome,
        keys.transform,
        keys.augment,
        keys.anatomy,
        keys.optional,
    )
    return view.within(scale_free=connectome is not None and connectome.scale_free)


def _builder(keys: _ViewKeys, modality: Modality, accepts: Collection[Kind]) -> tuple[str | None, Connectome | None]:
    kind, builder = modality.output_kind(), None if keys.connectome in ("none", False) else keys.connectome
    if keys.anatomy and (modality.reads == "cells" or kind in (Kind.MATRIX, Kind.SERIES)):
        raise InputError(f'"anatomy" guides the registration of a scan, but "{keys.modality}" gives a {kind}. Drop it.')
    if keys.voxel_mm is not None:
        if kind is not Kind.VOLUME or builder is not None:
            found = "a connectome is asked for" if kind is Kind.VOLUME else f'"{keys.modality}" gives a {kind}'
            raise InputError(f'"voxel_mm" keeps a view as a volume, but {found}. Drop one of the two.')
        return None, None
    if keys.connectome is None and (Kind.VECTOR if kind is Kind.VOLUME else kind) not in accepts:
        builder = modality.default_connectome
    if builder is None:
        return None, None
    name, settings = named(builder, '"connectome"')
    connectome = installed().create(Connectome, name, settings)
    if kind is not connectome.accepts and not (kind is Kind.MATRIX and connectome.step() is not None):
        raise InputError(
            f'the connectome "{name}" is built from a {connectome.accepts}, but "{keys.modality}" '
            f"gives a {kind}. Choose another builder, or none. See: neurobraid plugins"
        )
    return name, connectome


def _check_transforms(keys: _ViewKeys) -> None:
    for key, given in {"transform": keys.transform, "augment": keys.augment}.items():
        with located(f'"{key}"'):
            for transform in Compose([part for part in map(made, given) if part is not None]).flatten().transforms:
                name = type(transform).__name__
                if isinstance(transform, MapTransform) or not callable(transform):
                    raise InputError(f"{name} is no array transform. Use one whose name does not end in d.")
                if key == "transform" and isinstance(transform, RandomizableTrait):
                    raise InputError(f'{name} is random, so its result cannot be cached. Give it under "augment".')


def _columns(name: str, keys: _ViewKeys, modality: Modality) -> tuple[str, ...]:
    if keys.column is not None and keys.columns is not None:
        raise InputError('give "column" or "columns", not both.')
    columns = next(given for given in (keys.columns, keys.column, (name,)) if given is not None)
    if not columns or len(set(columns)) < len(columns):
        raise InputError('"columns" should name at least one column, and each only once.')
    if len(columns) > 1 and modality.reads != "cells":
        raise InputError('this modality reads files from one column. Give "column", or make a view for each.')
    return columns
