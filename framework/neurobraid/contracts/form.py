"""Another form of a view, such as the tangent form of correlations, for a model to try beside the view itself."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from neurobraid.contracts.fitted import Step
from neurobraid.contracts.rows import Rows


@dataclass(frozen=True)
class Form:
    """A form starts from the view as it was read, or from ``build``. Harmonisation and confound removal follow it.

    All three members must pickle: use classes, module-level functions or ``functools.partial``.
    """

    step: Callable[[], Step] | None = None
    """Makes a new step, which is fitted on each training fold."""
    build: Callable[[Tensor], Tensor] | None = None
    """For a connectome builder's form: from the same (samples, R) as the builder gets, to (R,) or (R, R)."""
    suits: Callable[[Rows], bool] | None = None
    """Whether the form makes sense for the training fold's values. By default it always does."""
