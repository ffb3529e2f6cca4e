import nibabel as nib
import numpy as np
import pandas as pd
from scipy.stats import ttest_ind
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import scale

from neurobraid import extract
from neurobraid.simulation.brain import NAMES
from neurobraid.simulation.cohort import AFFECTED, simulate_cohort


def test_the_planted_effect_is_in_the_named_regions_and_in_pet_s_edges(tmp_path):
    table = pd.read_csv(simulate_cohort(tmp_path))
    assert list(table) == ["subject", "label", "site", "age", "sex", "pet", "bold", "asl"]
    assert table[["pet", "bold", "asl"]].isna().sum().tolist() == [0, 6, 15]
    assert (pd.crosstab(table.site, table.label) == 15).all(axis=None)
    assert nib.load(tmp_path / table.bold.dropna().iloc[0]).ndim == 4

    atlas, ill = tmp_path / "atlas.nii.gz", table.label == "patient"
    means = np.array([extract("pet", tmp_path / file, atlas=atlas) for file in table.pet])
    means /= means.mean(1, keepdims=True)
    assert {NAMES[region] for region in ttest_ind(means[ill], means[~ill]).statistic.argsort()[:4]} == set(AFFECTED)
    edges = np.array([extract("pet", tmp_path / file, atlas=atlas, connectome="kl").ravel() for file in table.pet])
    aucs = cross_val_score(LogisticRegression(C=0.01), scale(edges.astype(float)), ill, scoring="roc_auc")
    assert 0.7 < aucs.mean() < 0.92  # About as hard as a real cohort.


def test_a_seed_gives_the_same_files(tmp_path):
    first, second, other = (
        {
            file.name: file.read_bytes()
            for file in simulate_cohort(tmp_path / name, people=2, seed=seed).parent.rglob("*.*")
        }
        for name, seed in (("a", 1), ("b", 1), ("c", 2))
    )
    assert first == second != other
