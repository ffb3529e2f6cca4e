"""What a model is told about a study."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from neurobraid.contracts.modality import Kind
from neurobraid.outcomes import Classes, Outcome


@dataclass(frozen=True)
class Shape:
    """One view as a model receives it: a matrix, an image, a volume, or a standardised vector with no gaps."""

    kind: Kind
    size: tuple[int, ...]
    names: tuple[str, ...] = ()
    """Of its regions or features."""
    affine: list[list[float]] | None = field(default=None, compare=False)
    """For a volume: from its voxels to millimetres in the template's space."""
    sides: tuple[str, str] | None = None
    """For an image: the letters that mark its left and right edge."""
    regions: dict[str, Any] | None = field(default=None, compare=False, repr=False)
    """For an image: ``names``, and ``labels`` (H, W) that count them from 1."""
    background: list[list[float]] | None = field(default=None, compare=False, repr=False)
    """For an image: (H, W) anatomy to draw it on."""

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        """From the fields as JSON holds them."""
        tuples: dict[str, Any] = {key: tuple(fields[key]) for key in ("size", "names", "sides") if fields.get(key)}
        others: dict[str, Any] = {key: fields.get(key) for key in ("affine", "regions", "background")}
        return cls(Kind(fields["kind"]), **tuples, **others)


@dataclass(frozen=True, init=False)
class Task:
    """All that decides a network's architecture, besides the model's settings.

    >>> Task({"fc": Shape(Kind.MATRIX, (10, 10))}, classes=3).outcome.name
    'classification'
    """

    views: Mapping[str, Shape]
    classes: int
    """The width of the logits: the number of classes, or 1 for regression and survival."""
    main_view: str | None
    """The first of ``main_views``."""
    outputs: frozenset[str]
    """The keys that the losses need. A network need not compute others."""
    outcome: Outcome
    main_views: tuple[str, ...]
    """Those that the study wants read at test time. Empty if it does not say."""
    forms: Mapping[str, Mapping[str, Shape]]
    """For a model that ``uses_forms``: each view's other forms, by their key among the inputs, ``view:form``."""

    def __init__(
        self,
        views: Mapping[str, Shape],
        classes: int = 2,
        main_view: str | None = None,
        outputs: frozenset[str] = frozenset({"logits"}),
        outcome: Outcome | None = None,
        main_views: tuple[str, ...] = (),
        forms: Mapping[str, Mapping[str, Shape]] | None = None,
    ) -> None:
        outcome = outcome or Classes(tuple(map(str, range(classes))))
        if main_view is not None and main_view not in main_views:
            main_views = (main_view,)
        vars(self).update(
            views=views,
            classes=outcome.size,
            main_view=main_views[0] if main_views else None,
            outputs=outputs,
            outcome=outcome,
            main_views=main_views,
            forms={view: (forms or {}).get(view, {}) for view in views},
        )
