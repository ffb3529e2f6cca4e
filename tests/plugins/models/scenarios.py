"""Simulated cohorts whose structure a recipe should find. People after the first ``known`` are for scoring."""

import numpy as np
from tests.plugins.models.folds import visits_of
from tests.running import noisy

NEW = 400


def only(visits, *views):
    """The same people with these views alone."""
    return visits_of({view: visits.inputs[view] for view in views}, visits.labels)


def faint_main_view(seed, known=100, regions=20, second=1.5):
    """Severity shows faintly in the main view and clearly in the second. The known people's labels are noisy."""
    random = np.random.default_rng(seed)
    severity = random.normal(size=known + NEW)
    labels = severity + np.r_[random.normal(size=known), np.zeros(NEW)] > 0
    main = noisy(random, regions, (slice(0, 6), 0.35 * severity))
    return visits_of({"main": main, "second": noisy(random, regions, (slice(4, 12), second * severity))}, labels)


def interaction(seed, known=300, regions=20):
    """The label is whether two subnetworks are shifted in the same direction."""
    random = np.random.default_rng(seed)
    first, second = random.normal(size=(2, known + NEW))
    return visits_of({"main": noisy(random, regions, (slice(0, 8), first), (slice(8, 16), second))}, first * second > 0)


def half_in_each(seed, known=200):
    """The label is the sign of a sum. A spot's brightness shows one term, and a column of the table the other."""
    random = np.random.default_rng(seed)
    seen, measured = random.normal(size=(2, known + NEW))
    images = 0.4 + 0.05 * random.normal(size=(known + NEW, 1, 32, 32))
    images[:, :, 8:18, 10:20] += 0.12 * seen[:, None, None, None]
    table = np.c_[measured, random.normal(size=(known + NEW, 5))]
    return visits_of({"image": images.clip(0, 1), "table": table}, seen + measured > 0)
