"""The default stack through ``Study``, on odd cohorts."""

import numpy as np
import pytest
from tests.cohorts import MATRIX, RIDGE, connectomes, features

from neurobraid import InputError, Study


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
