"""A loss turns a network's outputs and the batch into a scalar."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from torch import Tensor

from neurobraid.contracts.plugin import Plugin
from neurobraid.outcomes import Classes, Outcome


@dataclass(frozen=True)
class Batch:
    """B visits."""

    inputs: Mapping[str, Tensor]
    """(B, ...) for each view; zeros where a visit lacks it."""
    present: Mapping[str, Tensor]
    """(B,) booleans for each view."""
    labels: Tensor
    """(B,) class numbers, (B,) standardised numbers, or (B, 2) time and event."""
    weights: Tensor
    """(B,) with a mean near 1, so that a person with many visits counts once."""
    people: Tensor
    """(B,) numbers, equal for the visits of one person."""
    outcome: Outcome = field(default_factory=Classes)
    """Its ``loss(logits, labels, weights)`` is the task's own: cross-entropy, squared error or Cox's."""


class Loss(Plugin):
    """Subclass this, set ``needs`` and write ``compute``."""

    needs: ClassVar[tuple[str, ...]] = ("logits",)
    """The keys that the network's outputs must hold."""
    tasks: ClassVar[frozenset[str]] = frozenset({"classification"})
    """Those that it supports, of classification, regression and survival."""

    @abstractmethod
    def compute(self, outputs: Mapping[str, Tensor], batch: Batch) -> Tensor:
        """A finite scalar. Views that a visit lacks must enter no term."""
