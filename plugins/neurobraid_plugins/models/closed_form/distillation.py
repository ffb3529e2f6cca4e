"""Distillation: a scored view is fitted to the held-out scores of views that only the training people have.

A clear second view knows each training person's state better than a noisy label does. Whether that holds here is
found by cross-validation inside the training fold, with the teachers fitted again for each inner fold.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from neurobraid_plugins.models.closed_form.ridge import Ridge
from neurobraid_plugins.models.closed_form.sample import Sample, Solution

FEWEST_PEOPLE = 10
"""Whom a teacher must know."""
FEW_VISITS = 300
"""Below this, the inner cross-validation is repeated three times."""
CLEAR_LEAD = 4.0
"""Teachers whose evidence is this far above the student's own are trusted by half."""
LEAST_TRUST = 0.02

Teacher = tuple[Tensor, Sample]
"""A view's points (n, K), and the visits that have it."""


def solve_distilled(points: Tensor, sample: Sample, teachers: Sequence[Teacher]) -> Solution | None:
    """The student. It is trusted as far as both its teachers and it predict better than its view does alone.

    Returns None where the teachers have nothing to offer.
    """
    fold = sample.fold

    def teachers_scores(unseen_people: Tensor) -> Tensor:
        """(N, outputs) for the whole fold: the sum of the teachers' held-out scores, or 0 where none has a view."""
        total = torch.zeros(len(fold.labels), fold.outcome.size, dtype=torch.float64)
        for own_points, own in teachers:
            known = ~torch.isin(own.people, unseen_people)
            if len(own.people[known].unique()) >= FEWEST_PEOPLE:
                part = own.take(known)
                total[part.rows] += Ridge(own_points[known], part).solution(part).held_out
        return total

    def fit(known: Tensor) -> Tensor:
        part = sample.take(known)
        scores = teachers_scores(sample.people[~known])[part.rows]
        taught = scores.any(1, keepdim=True)
        scale = (part.targets * taught).norm() / scores.norm().clamp_min(1e-30)
        return Ridge(points[known], part).coefficients(torch.where(taught, scores * scale, part.targets))

    opinion = teachers_scores(sample.people[:0])[sample.rows]
    alone = Ridge(points, sample).solution(sample).held_out
    teachers_evidence, own_evidence = sample.judge(torch.stack([opinion, alone]))[0]
    trust = float(((teachers_evidence - own_evidence - CLEAR_LEAD) / 2).sigmoid())
    if trust < LEAST_TRUST or not opinion.any():
        return None
    mean = sample.mean(points)
    held_out = [
        sample.cross_validate(lambda known, new: (points[new] - mean) @ fit(known), repeat=repeat)
        for repeat in range(3 if len(points) < FEW_VISITS else 1)
    ]
    weights = fit(torch.ones(len(points), dtype=torch.bool))
    student = Solution.averaged(sample, mean, weights, torch.stack(held_out).mean(0))
    gain = sample.judge(student.held_out[None])[0] - own_evidence
    return replace(student, trust=trust * max(float((gain - 1).sigmoid()), LEAST_TRUST))
