"""A view: one modality, with its settings and builder, read from some columns of the cohort table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from monai.data import MetaTensor
from monai.transforms import Compose
from torch import Tensor

from neurobraid import imaging, limits, quality
from neurobraid.contracts import Component, Connectome, Form, Kind, Modality
from neurobraid.data.connectomes import BuildConnectome
from neurobraid.errors import InputError, input_error, located, root_cause

Source = Path | tuple[Path, ...] | Mapping[str, str]
DIMENSIONS = {Kind.VOLUME: 4, Kind.SERIES: 2, Kind.MATRIX: 2, Kind.IMAGE: 3, Kind.VECTOR: 1}
COVARIATES, CONFOUNDS, PRESERVED = "covariates", "confounds", "preserved"
"""The names of the views that hold those keys' columns."""
AUXILIARY = (COVARIATES, CONFOUNDS, PRESERVED)


@dataclass(frozen=True)
class View:
    """How one input of a model is read. ``make_view`` builds it from a study's settings."""

    name: str
    columns: tuple[str, ...]
    modality_name: str
    modality: Modality
    connectome_name: str | None = None
    connectome: Connectome | None = None
    transform: tuple[Component, ...] = ()
    augment: tuple[Any, ...] = ()
    """Components, or transforms that are made already."""
    anatomy: str | None = None
    """The column of each person's T1 scan."""
    optional: bool = False

    @property
    def reads_cells(self) -> bool:
        return self.modality.reads == "cells"

    @property
    def kind(self) -> Kind:
        """Of what ``read`` returns when there is an atlas."""
        if self.connectome is not None:
            return Kind.MATRIX
        if self.modality.output_kind() is Kind.VOLUME and self.modality.context.voxel_mm is None:
            return Kind.VECTOR
        return self.modality.output_kind()

    @property
    def forms(self) -> dict[str, Form]:
        """By their key among a model's inputs."""
        forms = (self.connectome or self.modality).forms()
        return {f"{self.name}:{name}": form for name, form in forms.items()}

    def describe(self) -> dict[str, Any]:
        """All that decides how it is read, as a study file would give it. The atlas is left out."""
        connectome = self.connectome and {"name": self.connectome_name, **self.connectome.model_dump(mode="json")}
        extras = {
            "transform": [component.root for component in self.transform],
            "voxel_mm": self.modality.context.voxel_mm,
            "anatomy": self.anatomy,
        }
        return {
            "modality": self.modality_name,
            "connectome": connectome,
            "columns": list(self.columns),
            "register": self.modality.context.register,
            **{key: value for key, value in extras.items() if value},
            **self.modality.model_dump(mode="json"),
        }

    def bound(self, values: Callable[[str], Sequence[str]]) -> Self:
        """With the types of its columns settled, if it reads cells."""
        if not self.reads_cells:
            return self
        modality = self.modality.bind({column: values(column) for column in self.columns})
        return replace(self, modality=modality.within(self.modality.context))

    def within(self, **context: Any) -> Self:
        """With some fields of the modality's ``Context`` changed, such as one visit's ``anatomy``."""
        return replace(self, modality=self.modality.within(replace(self.modality.context, **context)))

    def read(self, source: Source) -> MetaTensor:
        """Read, quantify, register, parcellate and build. The result depends on no other visit.

        ``meta["names"]`` names the regions or features, and ``meta["forms"]`` holds the forms that the builder builds.
        """
        kind, context = self.modality.output_kind(), self.modality.context
        placing: dict[str, Any] = {key: getattr(context, key) for key in ("register", "anatomy", "cache_dir")}
        with located():
            values = self._checked(self.modality.transform()(source), kind)
            if kind is Kind.VOLUME and context.voxel_mm is not None:
                return self._transformed(imaging.ToTemplate(context.voxel_mm, **placing)(values), kind)
            if kind is not Kind.VOLUME or context.atlas is None:
                values = self._transformed(values, kind)
                return self._from_regions(values) if kind in (Kind.SERIES, Kind.MATRIX) else values
            if self.transform:  # Registration comes first, as it needs the scan's own contrast.
                values = self._transformed(imaging.Register(context.atlas, **placing)(values), kind)
            if self.connectome is not None:
                return self._from_regions(imaging.Parcellate(context.atlas, **placing)(values))
            means = imaging.AverageRegions(context.atlas, **placing)(values)
            _count_empty_regions(means.as_tensor().isnan())
            return MetaTensor(means.as_tensor().float(), meta={"names": list(means.meta.get("names", ()))})

    def _from_regions(self, values: MetaTensor) -> MetaTensor:
        """From (samples, R), or a ready-made matrix, to what the view gives."""
        plain = values.as_tensor()
        if self.modality.output_kind() is Kind.MATRIX:
            return values.float()  # type: ignore[return-value]
        if self.connectome is None:
            _count_empty_regions(plain.isnan().all(0))
            return values.float()  # type: ignore[return-value]
        constant = ((plain == plain[0]) | plain.isnan()).all(0)
        if constant.all():
            raise InputError("every region is constant or empty. Check the file, or leave the cell empty.")
        _count_empty_regions(constant)
        matrix = BuildConnectome(self.connectome)(values)
        matrix.meta["forms"] = {key: form.build(plain).float() for key, form in self.forms.items() if form.build}
        return matrix

    def _transformed(self, values: MetaTensor, kind: Kind) -> MetaTensor:
        """The user's ``transform``. It sees a volume's missing voxels as 0, since NaN would spread."""
        if not self.transform:
            return values
        gaps = values.as_tensor().isnan() & (kind is Kind.VOLUME)
        try:
            result = Compose([component.made() for component in self.transform])(values.masked_fill(gaps, 0))
        except Exception as error:
            raise input_error(error) or InputError(
                f'"transform" failed on values of shape {tuple(values.shape)}: {root_cause(error)}. Correct it.'
            ) from None
        result = self._checked(result, kind, '"transform"')
        if result.shape == values.shape:
            return MetaTensor(result.as_tensor().masked_fill(gaps, torch.nan), meta=values.meta | result.meta)
        stale = ("names", "regions", "background")
        return MetaTensor(result.as_tensor(), meta={key: item for key, item in result.meta.items() if key not in stale})

    def _checked(self, result: Any, kind: Kind, maker: str = "") -> MetaTensor:
        values = result if isinstance(result, MetaTensor) else MetaTensor(torch.as_tensor(result))
        if values.ndim != DIMENSIONS[kind] or (kind is Kind.MATRIX and values.shape[0] != values.shape[1]):
            remedy = (
                "Correct it." if maker else "Check the file, or run neurobraid.testing.check_modality on the plugin."
            )
            maker = maker or f'the modality "{self.modality_name}"'
            raise InputError(f"{maker} gave shape {tuple(values.shape)}, which is no {kind}. {remedy}")
        if kind in (Kind.SERIES, Kind.MATRIX):
            limits.check(values.shape[1], limits.REGIONS, "regions", "Use a coarser atlas, with regions as columns.")
        if kind is not Kind.VOLUME:
            plain = values.as_tensor()
            if plain.isinf().any() or (kind in (Kind.MATRIX, Kind.IMAGE) and plain.isnan().any()):
                raise InputError(f"the {kind} holds NaN or infinite values. Repair the file, or leave the cell empty.")
        return values


def _count_empty_regions(empty: Tensor) -> None:
    record = quality.current()
    record.empty_regions = max(record.empty_regions, int(empty.sum()))
    if empty.any():
        quality.warn(f"{int(empty.sum())} of {len(empty)} regions are constant or have no data.")
