"""ASL and DaT scans of a simulated person with large ventricles, placed through that person's T1 scan."""

import numpy as np
import pytest
from nibabel.affines import apply_affine
from scipy import ndimage
from tests.framework.imaging.heads import VOXEL_MM, moved, person
from tests.plugins.modalities.series.phantoms import PCASL, save

from neurobraid import quality
from neurobraid.contracts import Context
from neurobraid.imaging.placement import template_warp
from neurobraid.imaging.template import blurred, tissues
from neurobraid_plugins.modalities.asl import Asl
from neurobraid_plugins.modalities.spect import Spect, striatum

MOVE = moved((7, -4, 5), 1, (6, -9, 12))
"""Of the head, between the T1 scan and the other."""


@pytest.fixture(scope="module")
def with_t1(tmp_path_factory):
    folder = tmp_path_factory.mktemp("t1")
    return {"anatomy": save(folder / "t1.nii", person().t1(), person().affine), "cache_dir": folder}


def coarse(image):
    """As a scanner with voxels of 4.8 mm sees it, and its affine."""
    return image[::2, ::2, ::2], MOVE @ person().affine @ np.diag([2, 2, 2, 1])


def test_flow_is_placed_more_exactly_through_the_t1_scan(tmp_path, with_t1):
    m0, flow = (blurred(person().image(*levels), 5, VOXEL_MM) for levels in ((1300, 1000, 800, 700), (0, 6, 1.5, 1)))
    (m0, affine), (flow, _) = coarse(m0), coarse(flow)
    flow = flow + np.random.default_rng(0).normal(0, 1, flow.shape)
    path = save(tmp_path / "sub-01_asl.nii", np.stack([m0, flow], 3), affine, **PCASL)
    (tmp_path / "sub-01_aslcontext.tsv").write_text("volume_type\nm0scan\ndeltam\n")
    grey = person().of(tissues().grey) > 0.5
    truth = apply_affine(MOVE @ person().affine, np.argwhere(grey))
    errors = []
    for context in (with_t1, {}):
        warp = template_warp(Asl().within(Context(voxel_mm=4, **context)).transform()(path))
        errors.append(np.linalg.norm(warp.to_scan(person().in_template[grey]) - truth, axis=1).mean())
    assert errors[0] < min(1.5, 0.7 * errors[1])


def test_striata_that_ventricles_have_pushed_apart_are_found_and_a_lost_putamen_stays_lost(tmp_path, with_t1):
    true_ratios = [5, 4, 5, 1.5, 4.5, 0.2]
    labels = striatum.regions(person().in_template)
    tracer = person().image(0.2, 1, 1, 0.5)
    tracer = blurred(np.where(np.isin(labels, range(1, 7)), 1 + np.r_[0, true_ratios, 0][labels], tracer), 10, VOXEL_MM)
    means = ndimage.mean(tracer, labels, range(1, 8))
    counts, affine = coarse(tracer)
    path = save(tmp_path / "dat.nii", np.random.default_rng(0).poisson(100 * counts.clip(0)), affine)
    for context in (with_t1, {}):
        with quality.recording() as record:
            found = Spect(output="sbr").within(Context(**context)).transform()(path)
        by_name = dict(zip(found.meta["names"], found.tolist(), strict=True))
        ratios = np.array([1 + by_name[f"sbr_{name}"] for name in striatum.STRIATAL])
        np.testing.assert_allclose(ratios, means[:6] / means[6], rtol=0.13)
        assert ("affine map" in Spect().methods([record])) != bool(context)
