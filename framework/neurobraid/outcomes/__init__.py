"""What is predicted: classes, numbers or survival. An outcome owns all that differs between the three tasks."""

from collections.abc import Mapping

from neurobraid.outcomes.classes import Classes
from neurobraid.outcomes.numbers import Numbers
from neurobraid.outcomes.outcome import Calibration, Outcome
from neurobraid.outcomes.survival import Survival

__all__ = ["OUTCOMES", "Calibration", "Classes", "Numbers", "Outcome", "Survival"]

OUTCOMES: Mapping[str, type[Outcome]] = {outcome.name: outcome for outcome in (Classes, Numbers, Survival)}
"""By the value of the key ``task``."""
