import nibabel as nib
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.framework.imaging.definitions import js, kl, padded

from neurobraid.imaging import Atlas, Parcellate, ReadVolume, as_volume
from neurobraid_plugins.connectomes.divergence import JensenShannon, KullbackLeibler

BUILDERS = pytest.mark.parametrize(("builder", "defined"), [(KullbackLeibler(), kl), (JensenShannon(), js)])


def build(builder, regions):
    return builder.build(torch.from_numpy(padded(regions))).numpy()


def test_two_distributions_give_the_worked_values():
    rows = np.array([[0.2, 0.5, 0.3], [0.1, 0.4, 0.5]])
    assert KullbackLeibler().similarity(rows)[0, 1] == pytest.approx(0.823827, abs=1e-6)
    assert JensenShannon().similarity(rows)[0, 1] == pytest.approx(0.814264, abs=1e-6)


@BUILDERS
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(rng.normal(5, 0.5), rng.uniform(0.2, 1), rng.integers(50, 900)),
        lambda rng: rng.normal(5, 1, rng.integers(3, 12)),
        lambda rng: rng.normal(5, 0.1, 2000) + rng.standard_t(2, 2000),
        lambda rng: rng.normal(5, rng.choice([0.005, 0.02, 2]), 200),
        lambda rng: rng.poisson(4, 300),
    ],
    ids=["usual", "tiny", "outliers", "narrower than the grid", "tied"],
)
def test_the_matrix_is_within_a_thousandth_of_scipy_s(builder, defined, draw):
    rng = np.random.default_rng(0)
    regions = [draw(rng).astype("f4").astype(float) for _ in range(30)]
    np.testing.assert_allclose(build(builder, regions), defined(regions), atol=1e-3)


@BUILDERS
@pytest.mark.parametrize("name", ["fdg_cmrglc", "asl_cbf"])
def test_real_group_maps_are_within_a_thousandth_of_scipy_s(data, builder, defined, name):
    atlas = Atlas(str(data / "schaefer2018" / "Schaefer2018_400Parcels_7Networks_order_FSLMNI152_2mm.nii.gz"))
    values = Parcellate(atlas, False)(ReadVolume()(data / "group_maps" / f"{name}_group_mni_3mm.nii.gz")).as_tensor()
    regions = [column[~np.isnan(column)] for column in values.double().numpy().T]
    np.testing.assert_allclose(builder.build(values), defined(regions), atol=1e-3)


@pytest.mark.parametrize("builder", [KullbackLeibler(), JensenShannon()])
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    regions=st.lists(st.lists(st.integers(-999, 999), max_size=20), min_size=2, max_size=6).filter(any),
    power=st.integers(-30, 30),
)
def test_any_values_give_a_similarity_that_ignores_scale_and_order(builder, regions, power):
    matrix = build(builder, regions)
    assert ((matrix >= 0) & (matrix <= 1)).all() and (matrix == matrix.T).all() and (matrix.diagonal() == 1).all()
    for row, region in zip(matrix, regions, strict=True):
        assert len(set(region)) > 1 or row.sum() == 1
    changed = build(builder, [2.0**power * np.array(region[::-1]) for region in regions[::-1]])
    np.testing.assert_allclose(changed[::-1, ::-1], matrix, atol=1e-4)


def test_the_voxel_size_changes_little(tmp_path):
    """The image is a sum of waves, so that each grid's values are exact."""
    rng = np.random.default_rng(0)
    waves, phases = rng.normal(0, 0.15, (3, 12)), rng.uniform(0, 6, 12)
    blocks = np.kron(np.arange(1, 65).reshape(4, 4, 4), np.ones((6, 6, 6))).astype("i2")
    nib.save(nib.Nifti1Image(np.pad(blocks, 4), np.diag([2, 2, 2, 1])), tmp_path / "atlas.nii")
    samples = []
    for voxel_mm in (1.3, 2.1, 2.8):
        points = voxel_mm * np.moveaxis(np.indices(3 * [int(64 / voxel_mm)]), 0, -1)
        image = as_volume(20 + np.sin(points @ waves + phases).sum(-1), np.diag([voxel_mm] * 3 + [1]))
        samples.append(Parcellate(Atlas(tmp_path / "atlas.nii"), register=False)(image))
    for builder in (KullbackLeibler(), JensenShannon()):
        first, *others = (builder.build(values) for values in samples)
        assert all((first - other).square().mean().sqrt() < 0.002 for other in others)


@pytest.mark.parametrize("builder", [KullbackLeibler(), JensenShannon()])
def test_the_levels_form_is_each_region_s_mean_over_their_mean_at_any_scale(builder):
    levels = builder.forms()["levels"].build
    values = torch.from_numpy(padded([[1, 3], [4, 4, 4], [], [6]]))
    for scale in (1, 1000):
        np.testing.assert_allclose(levels(scale * values), [0.5, 1, np.nan, 1.5], rtol=1e-6)
