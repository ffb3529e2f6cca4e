"""One view is one tracer."""

import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from tests.cohorts import RIDGE

from neurobraid import InputError, Study
from neurobraid.testing import example_cohort


@pytest.fixture
def cohort(tmp_path):
    """Makes a table of PET scans, given each one's tracer."""
    image, random = nib.load(example_cohort(tmp_path, people=1).scan), np.random.default_rng(0)

    def make(tracers):
        paths = [tmp_path / f"sub-{number}_trc-{tracer}_pet.nii" for number, tracer in enumerate(tracers)]
        for path, tracer in zip(paths, tracers, strict=True):
            nib.save(nib.Nifti1Image(np.abs(image.get_fdata()) * random.uniform(1, 2, image.shape), image.affine), path)
            path.with_suffix(".json").write_text(json.dumps({"TracerName": tracer, "Units": "SUV"}))
        return pd.DataFrame({"subject": range(len(paths)), "label": np.arange(len(paths)) % 2, "pet": paths})

    return make


def test_tracers_are_never_mixed_in_training_or_at_scoring(cohort, tmp_path):
    settings = RIDGE | {"atlas": tmp_path / "atlas.nii.gz", "views": {"pet": {"modality": "pet", "register": False}}}
    with pytest.raises(InputError, match=r"row 12 .*its tracer is florbetaben, but the others have FDG"):
        Study(cohort(["FDG"] * 11 + ["FBB"]), **settings).fit()
    predictor = Study(cohort(["FDG"] * 12), **settings).fit()
    predictor.save(tmp_path / "bundle")
    assert "tracer FDG" in (tmp_path / "bundle/docs/README.md").read_text()
    with pytest.raises(InputError, match=r"row 2 .*its tracer is florbetaben, but the bundle was trained on FDG"):
        predictor.predict(cohort(["FDG", "FBB"]))
