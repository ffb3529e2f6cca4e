"""The default stack through ``Study``, on odd cohorts."""

import numpy as np
import pytest
import torch
from tests.cohorts import MATRIX, RIDGE, connectomes, features
from tests.plugins.models.folds import estimator_of, visits_of

from neurobraid import InputError, Study
from neurobraid_plugins.models.closed_form.features import Products


def test_a_view_of_so_few_people_that_a_bundle_would_reveal_them_is_refused():
    """The mean of two values, plus and minus their spread, gives both back."""
    table, views = features(20)
    table["rare"] = [71.3, 55.9, *[np.nan] * 18]
    with pytest.raises(InputError, match='view "rare": only 2 people have it'):
        Study(table, views=views | {"rare": {"modality": "tabular"}}, **RIDGE).fit()


def test_a_search_may_switch_off_the_part_that_an_ablation_keeps():
    model = {"name": "mx_arm", "refitting": False, "forms": False, "whole_fold": False}
    settings = {"folds": 2, "epochs": 1, "baselines": ["ablations"], "search": {"use_network": [False]}}
    result = Study(connectomes(24), model=model, views=MATRIX, **settings).run()
    assert list(result.metrics["models"]) == ["mx_arm", "linear_path", "network"]


def test_no_stored_axis_is_an_unusual_patient_s_own_connectome():
    """Such a patient is the first principal component. The label is the product of the next two."""
    random = np.random.default_rng(0)
    factors, patterns = random.normal(size=(140, 2)), random.normal(size=(2, 20, 20))
    matrices = np.tensordot(factors * [1.0, 0.6], patterns, 1) + 0.3 * random.normal(size=(140, 20, 20))
    matrices[0] = 30 * random.normal(size=(20, 20))
    visits = visits_of({"fc": matrices}, factors.prod(1) > 0)
    fitted = estimator_of("cross_view_gat", visits, epochs=1, refitting=False, whole_fold=False).fit(visits[:100])
    assert fitted.score(visits[100:]) > 0.9
    assert any(isinstance(part, Products) and part.axes.numel() for part in fitted.parts.modules())
    for name, axes in fitted.parts.state_dict().items():
        if name.endswith("axes"):
            likeness = torch.cosine_similarity(visits.inputs["fc"][0].reshape(-1, 1), axes, dim=0)
            assert likeness.abs().max() < 0.8, name
            assert torch.linalg.cond(axes) < 1.01, "axes of unequal lengths would give the principal ones back"
