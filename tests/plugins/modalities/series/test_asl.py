import json
import pickle
import shutil

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage
from scipy.integrate import quad
from scipy.spatial.transform import Rotation
from tests.plugins.modalities.series.phantoms import AFFINE, PCASL, SHAPE, asl, save, touch, volumes

from neurobraid import extract, quality
from neurobraid.errors import InputError
from neurobraid.imaging.template import blurred, tissues
from neurobraid_plugins.modalities.asl import Asl

CBF = 51.780
"""By the consensus formula, for the default phantom."""
PAIR = (("control", 1000), ("label", 994))
PASL = {"ArterialSpinLabelingType": "PASL", "BolusCutOffFlag": True, "BolusCutOffDelayTime": [0.8, 1.6]}


def flow(path, **settings):
    return extract("asl", path, **settings)[0].numpy()


def inflow(delay, duration, transit, *, pulsed):
    """dM / (2 alpha f M0_blood), by adding up the label as it arrives."""
    if pulsed:
        return quad(lambda _: np.exp(-delay / 1.65), transit, np.clip(delay, transit, transit + duration))[0]
    end = duration + delay
    return quad(lambda t: np.exp(-(transit + end - t) / 1.65), transit, np.clip(end, transit, transit + duration))[0]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, CBF),
        ({"MagneticFieldStrength": 2.89}, CBF),
        ({"PostLabelingDelay": 2.5}, 79.142),
        ({"PostLabelingDelay": [0, 1.8, 1.8], "LabelingDuration": [0, 1.8, 1.8]}, CBF),
        ({"PostLabelingDelay": 1800, "LabelingDuration": 1800}, CBF),
        ({"BackgroundSuppression": True, "BackgroundSuppressionNumberPulses": 4}, 63.572),
        ({"BackgroundSuppression": True, "LabelingEfficiency": 0.85}, CBF),
        ({"ArterialSpinLabelingType": "CASL"}, CBF * 0.85 / 0.68),
        ({"RepetitionTimePreparation": [2, 6, 6]}, CBF / 1.4046),
        ({"MagneticFieldStrength": 1.5}, 32.4 * np.exp(1.8 / 1.35) / (1.7 * 1.35 * (1 - np.exp(-1.8 / 1.35)))),
        (PASL, 51.262 * 1.2),
        (PASL | {"BolusCutOffTechnique": "QUIPSS"}, 51.262 * 1.2 * 0.8),
    ],
)
def test_one_delay_gives_the_worked_value(tmp_path, changes, expected):
    np.testing.assert_allclose(flow(asl(tmp_path, **changes)), expected, rtol=1e-4)


@pytest.mark.parametrize(
    "series",
    [
        (("label", 994), ("control", 1000), ("m0scan", 1000)),
        (("m0scan", 1000), *PAIR, ("control", 1000)),
        (("noRF", 3), ("m0scan", 900), ("m0scan", 1100), ("n/a", 7), *PAIR),
        (("m0scan", 1000), ("deltam", 6)),
    ],
    ids=["label first", "odd", "others between", "subtracted"],
)
def test_volumes_follow_the_context_and_never_their_parity(tmp_path, series):
    np.testing.assert_allclose(flow(asl(tmp_path, series)), CBF, rtol=1e-4)


def test_an_absent_m0_is_the_control_and_an_estimate_is_that_of_blood(tmp_path):
    np.testing.assert_allclose(flow(asl(tmp_path, PAIR, M0Type="Absent")), CBF, rtol=1e-4)
    np.testing.assert_allclose(flow(asl(tmp_path, PAIR, M0Type="Estimate", M0Estimate=1000 / 0.9)), CBF, rtol=1e-4)
    only = asl(tmp_path, [("deltam", 6)], M0Type="Estimate", M0Estimate=1000 / 0.9)
    np.testing.assert_allclose(flow(only), CBF, rtol=1e-4)


def test_a_separate_m0_is_the_one_meant_for_the_run_on_whatever_grid(tmp_path):
    m0 = 800 + 40.0 * np.indices(SHAPE)[0]
    path = asl(tmp_path, (("control", m0), ("label", 0.994 * m0)), name="sub-01_run-2", M0Type="Separate")
    mirrored = AFFINE @ nib.affines.from_matvec(np.diag([-1, 1, 1]), [SHAPE[0] - 1, 0, 0])
    for name, run, image in (("a", 1, 2 * m0), ("b", 2, m0)):
        target = f"bids::sub-01/perf/sub-01_run-{run}_asl.nii.gz"
        file = tmp_path / f"sub-01_acq-{name}_m0scan.nii.gz"
        save(file, image[::-1], mirrored, RepetitionTimePreparation=8, IntendedFor=[target])
    np.testing.assert_allclose(flow(path, m0_fwhm_mm=0), CBF, rtol=1e-4)
    used = {"sub-01_acq-b_m0scan.nii.gz", "sub-01_acq-b_m0scan.json", "sub-01_run-2_asl.json", path.name}
    assert used | {"sub-01_run-2_aslcontext.tsv"} <= {file.name for file in Asl().sources(path)}


@pytest.mark.parametrize(("direction", "axis", "order"), [(None, 2, 1), ("k-", 2, -1), ("j", 1, 1)])
def test_each_slice_of_a_2d_readout_has_its_own_delay(tmp_path, direction, axis, order):
    times = np.linspace(0, 0.7, SHAPE[axis])
    path = asl(tmp_path, MRAcquisitionType="2D", SliceTiming=times.tolist(), SliceEncodingDirection=direction)
    found = np.moveaxis(flow(path), axis, 0)[::order, 0, 0]
    np.testing.assert_allclose(found, CBF * np.exp(times / 1.65), rtol=1e-4)


def several_delays(folder, transit, *, pulsed=False, noise=0.0):
    delays, duration = np.repeat(np.arange(0.4, 2.9, 0.4) + pulsed * 0.4, 2), 0.7 if pulsed else 1.4
    scale = 2 * (0.98 if pulsed else 0.85) * 1000 / 0.9 * 60 / 6000
    rng = np.random.default_rng(0)
    series = [
        ("deltam", scale * inflow(delay, duration, transit, pulsed=pulsed) + rng.normal(0, noise, SHAPE))
        for delay in delays
    ]
    fields = PASL | {"BolusCutOffDelayTime": duration} if pulsed else {"LabelingDuration": duration}
    return asl(folder, [("m0scan", 1000), *series], PostLabelingDelay=[0, *delays], **fields)


@pytest.mark.parametrize(("pulsed", "transit"), [(False, 0.7), (False, 1.9), (True, 0.5), (True, 1.3)])
def test_several_delays_give_flow_and_transit_time(tmp_path, pulsed, transit):
    with quality.recording() as record:
        np.testing.assert_allclose(flow(several_delays(tmp_path, transit, pulsed=pulsed)), 60, rtol=2e-3)
    assert {each.name: each.value for each in record.measures}["Median transit time"] == pytest.approx(
        transit, abs=0.011
    )


def test_noise_is_not_fitted_as_a_late_and_huge_flow(tmp_path):
    cbf = flow(several_delays(tmp_path, 1.2, noise=4))
    assert cbf.mean() == pytest.approx(60, rel=0.1)
    assert cbf.max() < 150
    assert cbf.std() > 5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"series": (("m0scan", 1000), ("label", 1000), ("control", 994))}, "probably swapped"),
        ({"series": (("m0scan", 100), *PAIR)}, "another scale"),
        ({"series": (("m0scan", 10_000), *PAIR)}, "another scale"),
        ({"series": (("m0scan", 1000), ("deltam", 6 * 32))}, "another scale"),
        ({"series": (("m0scan", 0), *PAIR)}, "M0 image is empty"),
        ({"series": (("m0scan", 1000), ("control", 990), ("label", 990))}, "do not differ"),
        ({"series": (("m0scan", 1000), ("control", 1000))}, "1 control and 0 label"),
        ({"series": (("m0scan", 1000), ("contrl", 1000), ("label", 994))}, 'line 3.*Did you mean "control"'),
        ({"series": PAIR}, "lists no m0scan"),
        ({"series": PAIR, "M0Type": "Separate"}, "no .*m0scan"),
        ({"series": PAIR, "M0Type": "Absent", "BackgroundSuppression": True}, "BackgroundSuppression is true"),
        ({"series": PAIR, "M0Type": "Estimate"}, "no M0Estimate"),
        ({"RepetitionTimePreparation": [0, 5, 5]}, "RepetitionTimePreparation.* is 0"),
        ({"PostLabelingDelay": None}, "no PostLabelingDelay"),
        ({"PostLabelingDelay": [1.8, 1.8]}, "lists 2 values"),
        ({"PostLabelingDelay": "long"}, "PostLabelingDelay.*should be a number"),
        ({"PostLabelingDelay": float("nan")}, "PostLabelingDelay.*should be a number"),
        ({"LabelingDuration": 0}, "LabelingDuration"),
        ({"LabelingEfficiency": 85}, "LabelingEfficiency"),
        ({"MagneticFieldStrength": None}, "no MagneticFieldStrength"),
        ({"ArterialSpinLabelingType": "VSASL"}, "one of PCASL"),
        ({"MRAcquisitionType": "2D"}, "no SliceTiming"),
        ({"MRAcquisitionType": "2D", "SliceTiming": [0, 0.1]}, "lists 2 slices"),
        ({"LookLocker": True}, "LookLocker"),
        ({"EchoTime": [0.01, 0.01, 0.05]}, "EchoTime"),
        (PASL | {"BolusCutOffFlag": False}, "BolusCutOffFlag"),
        (PASL | {"PostLabelingDelay": 0.7}, "inversion time"),
    ],
)
def test_what_cannot_be_quantified_is_refused_with_its_cause(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        flow(asl(tmp_path, **changes))


def test_the_scale_of_m0_can_be_given(tmp_path):
    np.testing.assert_allclose(flow(asl(tmp_path, (("m0scan", 100), *PAIR)), m0_scale=10), CBF, rtol=1e-4)


def test_a_missing_or_short_context_is_never_made_up(tmp_path):
    path, context = asl(tmp_path), tmp_path / "sub-01_aslcontext.tsv"
    context.write_text("volume_type\ncontrol\nlabel\n")
    with pytest.raises(InputError, match="lists 2 volumes, but the image has 3"):
        flow(path)
    context.unlink()
    with pytest.raises(InputError, match=r"no sub-01_aslcontext\.tsv"):
        flow(path)


def test_negative_voxels_stay_and_the_air_is_not_divided(tmp_path):
    m0, label = np.full(SHAPE, 1000.0), np.full(SHAPE, 994.0)
    m0[:2], label[5, 5, 5] = 1, 1006
    cbf = flow(asl(tmp_path, (("m0scan", m0), ("control", 1000), ("label", label))))
    assert not cbf[:2].any()
    np.testing.assert_allclose([cbf[2, 0, 0], cbf[5, 5, 5]], [CBF, -CBF], rtol=1e-4)


def test_ready_flow_is_masked_and_not_quantified_again(tmp_path):
    assert (flow(asl(tmp_path, (("m0scan", 1000), ("cbf", 47)))) == 47).all()
    inside = np.indices(SHAPE)[0] > 2
    save(tmp_path / "sub-01_space-MNI152NLin6Asym_desc-brain_mask.nii.gz", inside * 1.0)
    for desc, voxels in (("", np.full(SHAPE, 55.0)), ("_desc-timeseries", volumes([50, 60]))):
        path = save(tmp_path / f"sub-01_space-MNI152NLin6Asym{desc}_cbf.nii.gz", voxels)
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(Asl().transform()))(path)[0], 55 * inside)


def test_each_visit_gets_the_mean_map_in_a_standard_space_or_else_its_raw_series(tmp_path):
    raw, mean = "sub-2/perf/sub-2_asl.nii.gz", "d/sub-1/perf/sub-1_space-MNI152NLin6Asym_cbf.nii.gz"
    others = [mean.replace("_cbf", ending) for ending in ("_desc-basil_cbf", "_desc-timeseries_cbf", "_att")]
    others += ["sub-1/perf/sub-1_asl.nii.gz", "d/sub-1/perf/sub-1_cbf.nii.gz", "sub-2/perf/sub-2_m0scan.nii.gz"]
    found = Asl.find(touch(tmp_path, *others, raw, mean))
    assert {each.subject: each.paths for each in found} == {"1": (tmp_path / mean,), "2": (tmp_path / raw,)}


@pytest.mark.parametrize(("settings", "tolerance"), [({"m0_fwhm_mm": 0}, 0.002), ({}, 0.02)])
def test_the_reference_object_gives_its_grey_matter_flow(data, settings, tolerance):
    grey = nib.load(data / "asl_dro/truth_seg.nii.gz").get_fdata().squeeze() == 1
    cbf = flow(data / "asl_dro/sub-dro_asl.nii.gz", **settings)
    assert np.median(cbf[grey]) == pytest.approx(45.83, rel=tolerance)


@pytest.mark.parametrize(("name", "median"), [("pasl2d", 19.0), ("pcasl2d", 21.6 / 1.4046)])
def test_real_scans_give_plausible_maps_that_register(data, name, median):
    path = data / f"asl_real/siemens_{name}.nii.gz"
    cbf = flow(path)
    assert np.median(cbf[cbf != 0]) == pytest.approx(median, rel=0.1)
    regions = extract(
        "asl", path, atlas=data / "schaefer2018/Schaefer2018_100Parcels_7Networks_order_FSLMNI152_2mm.nii.gz"
    )
    assert 15 < regions.nanmedian() < 60


@pytest.mark.parametrize("example", ["asl001", "asl002", "asl003", "asl004", "asl005"])
def test_each_bids_example_is_understood(data, tmp_path, example):
    """Its images are simulated from its own timings, at 60 mL/100 g/min and a transit time of 1 s."""
    root = shutil.copytree(data / "asl_bids_sidecars" / example, tmp_path / example, copy_function=shutil.copyfile)
    (file,) = root.glob("*/perf/*_asl.json")
    file.parent.chmod(0o700)
    fields, base = json.loads(file.read_text()), file.name.removesuffix("_asl.json")
    types = file.with_name(f"{base}_aslcontext.tsv").read_text().split()[1:]
    pulsed, times = fields["ArterialSpinLabelingType"] == "PASL", fields.get("SliceTiming", [0, 0])
    duration = fields["BolusCutOffDelayTime"][0] if pulsed else fields["LabelingDuration"]
    usual = (0.98 if pulsed else 0.85) * 0.95 ** fields["BackgroundSuppressionNumberPulses"]
    scale, shape = 2 * fields.get("LabelingEfficiency", usual) * 1000 / 0.9 / 100, (4, 4, len(times))
    own = file.with_name(f"{base}_m0scan.json")
    repetition = (json.loads(own.read_text()) if own.exists() else fields)["RepetitionTimePreparation"]
    m0 = 1000 * (1 - np.exp(-repetition / 1.607) * (repetition < 5))
    levels = []
    for kind, delay in zip(types, np.broadcast_to(fields["PostLabelingDelay"], len(types)), strict=True):
        signal = scale * np.array([inflow(delay + time, duration, 1.0, pulsed=pulsed) for time in times])
        levels.append({"m0scan": m0, "deltam": signal, "control": 100, "label": 100 - signal}[kind])
    if own.exists():
        save(own.with_suffix(".nii.gz"), np.full(shape, m0))
    np.testing.assert_allclose(flow(save(file.with_suffix(".nii.gz"), volumes(levels, shape))), 60, rtol=2e-3)


def moving_head(folder, largest_mm, m0_type):
    """Eight pairs of a head that drifts and nods, with the truth in the position of the middle volume."""
    maps = tissues()
    m0, signal = (
        blurred(values, 6) for values in (1000 * maps.grey + 750 * maps.white, 6 * maps.grey + 1.5 * maps.white)
    )
    grid = nib.affines.from_matvec(np.diag([4.0, 4, 5]), [-90, -122, -60])

    def seen(image, mm):
        move = nib.affines.from_matvec(Rotation.from_euler("x", mm / 2, degrees=True).as_matrix(), [mm / 2, 0, mm / 2])
        matrix = np.linalg.inv(maps.affine) @ move @ grid
        return ndimage.affine_transform(image, matrix, output_shape=(46, 54, 30), order=1)

    drift = largest_mm * np.r_[np.linspace(-1, -0.8, 5), np.zeros(6), np.linspace(0.5, 1, 5)]
    images = [seen(m0 - signal * (number % 2), mm) for number, mm in enumerate(drift)]
    types = ["control", "label"] * 8
    if m0_type == "Separate":
        save(folder / "sub-01_m0scan.nii", seen(m0, largest_mm), grid, RepetitionTimePreparation=6.0)
    else:
        images, types = [seen(m0, largest_mm), *images], ["m0scan", *types]
    (folder / "sub-01_aslcontext.tsv").write_text("\n".join(["volume_type", *types]))
    path = save(folder / "sub-01_asl.nii", np.stack(images, 3), grid, **(PCASL | {"M0Type": m0_type}))
    brain = seen(m0, 0) > 600
    return path, brain, CBF / 0.006 * seen(signal, 0)[brain] / seen(m0, 0)[brain]


@pytest.mark.parametrize("m0_type", ["Included", "Separate"])
def test_motion_between_volumes_is_undone_and_measured(tmp_path, m0_type):
    path, brain, truth = moving_head(tmp_path, 4, m0_type)
    with quality.recording() as record:
        corrected = flow(path, m0_fwhm_mm=0)[brain]
    errors = [np.median(abs(cbf - truth)) for cbf in (corrected, flow(path, m0_fwhm_mm=0, realign=False)[brain])]
    assert errors[0] < errors[1] / 4
    assert corrected.mean() == pytest.approx(truth.mean(), rel=0.03)
    assert {each.name: each.value for each in record.measures}["Largest head motion"] == pytest.approx(6.7, abs=1)
    assert "realigned" in Asl().methods([record])


def test_a_still_head_is_not_resampled(tmp_path):
    path, brain, truth = moving_head(tmp_path, 0, "Included")
    np.testing.assert_allclose(flow(path, m0_fwhm_mm=0)[brain], truth, rtol=1e-3)


def test_the_methods_give_the_values_that_were_used(tmp_path):
    with quality.recording() as series:
        flow(asl(tmp_path, LabelingEfficiency=0.72), realign=False)
    with quality.recording() as ready:
        flow(save(tmp_path / "cbf.nii", np.full(SHAPE, 55.0)))
    text = Asl().methods([series])
    assert "pseudo-continuous" in text and "efficiency of 0.72" in text and "realigned" not in text
    assert Asl().methods([ready]) == "Maps of cerebral blood flow had been quantified beforehand."


def test_odd_flow_on_a_proven_scale_is_flagged_and_not_refused(tmp_path):
    with quality.recording() as record:
        cbf = flow(asl(tmp_path, (("m0scan", 1000), ("control", 1000), ("label", 970))))
    np.testing.assert_allclose(cbf, 5 * CBF, rtol=1e-4)
    assert record.concerns
