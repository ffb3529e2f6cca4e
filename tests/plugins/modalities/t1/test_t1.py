import pickle

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from monai.data import CacheDataset, DataLoader
from monai.transforms import Compose
from nibabel.affines import apply_affine
from tests.framework.imaging.heads import SHAPE, VOXEL_MM, moved, person

from neurobraid import extract, quality
from neurobraid.contracts import Context
from neurobraid.errors import InputError
from neurobraid.imaging import Atlas, AverageRegions, Warp, anatomy, as_volume
from neurobraid.imaging.placement import template_warp
from neurobraid.imaging.sampling import blurred, grid_points, sample_at
from neurobraid.imaging.t1_warp import FIELD_GRID, FIELD_SHAPE
from neurobraid.imaging.template import tissues
from neurobraid.simulation.brain import brain
from neurobraid_plugins.modalities.t1 import T1, ReadT1, ReadT1d, SegmentT1, SegmentT1d, ToGreyDensityd

VOXEL_ML = VOXEL_MM**3 / 1000
MOVE = moved((-12, 6, 9), mm=(15, -20, 130))


def save(path, voxels, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(np.asarray(voxels, "f4"), person().affine if affine is None else affine), path)
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It holds the person's T1 scan and an atlas, and is the cache of warps."""
    folder = tmp_path_factory.mktemp("t1")
    save(folder / "t1.nii", person().t1())
    brain(2).atlas.write(folder / "atlas.nii.gz")
    return folder


@pytest.fixture(scope="module")
def segmented(folder):
    return SegmentT1(cache_dir=folder)(ReadT1()(folder / "t1.nii"))


def read(folder, **settings):
    return (
        T1(**settings).within(Context(Atlas(folder / "atlas.nii.gz"), cache_dir=folder)).transform()(folder / "t1.nii")
    )


def warp_error_mm(warp):
    inside = person().of(tissues().brain) > 0.5
    found = warp.from_scan(grid_points(SHAPE, person().affine)[inside])
    return np.linalg.norm(found - person().in_template[inside], axis=1).mean()


def test_a_known_warp_is_found_and_an_affine_map_is_not_enough(folder, segmented):
    affine_only = SegmentT1(deformable=False)(ReadT1()(folder / "t1.nii"))
    assert warp_error_mm(template_warp(segmented)) < 1.3 < 2.5 < warp_error_mm(template_warp(affine_only))


def test_the_bias_is_removed_and_the_mask_holds_the_brain_alone(folder):
    image = read(folder, output="image")
    values = sample_at(image[0].numpy(), image.affine.numpy(), grid_points(SHAPE, person().affine), order=0)
    white = person().of(tissues().white) > 0.95
    assert values[white].std() < 0.04 < 0.06 < person().t1()[white].std() / 500
    assert (values[person().of(tissues().grey) > 0.5] > 0).mean() > 0.98
    assert not values[person().image(0, 0, 0, scalp=1) > 0.5].any()


def test_the_volumes_are_those_that_were_simulated(folder):
    volumes = read(folder, output="volumes")
    grey, labels = person().of(tissues().grey), person().labels(brain(2).atlas)
    truth = np.bincount(labels.ravel(), grey.ravel())[1:] * VOXEL_ML
    assert volumes.meta["names"][-3:] == ["all grey matter", "all white matter", "head size"]
    assert np.corrcoef(volumes[:-3], truth)[0, 1] > 0.98
    whole = [person().of(part).sum() * VOXEL_ML for part in (tissues().grey, tissues().white, tissues().brain)]
    np.testing.assert_allclose(volumes[-3:], whole, rtol=0.2)
    assert float(read(folder, output="grey").sum()) * 0.008 == pytest.approx(float(volumes[-3]), rel=0.02)


def test_a_cached_warp_gives_the_same_numbers_and_is_not_fitted_again(folder, segmented, monkeypatch):
    monkeypatch.delattr(anatomy, "fit_warp")
    np.testing.assert_array_equal(SegmentT1(cache_dir=folder)(ReadT1()(folder / "t1.nii")), segmented)


def test_the_transforms_work_in_monai_s_own_data_set(folder):
    steps = Compose([ReadT1d("t1"), SegmentT1d("t1", cache_dir=folder), ToGreyDensityd("t1")])
    dataset = CacheDataset([{"t1": str(folder / "t1.nii")}], pickle.loads(pickle.dumps(steps)), progress=False)
    (batch,) = DataLoader(dataset)
    np.testing.assert_array_equal(batch["t1"][0], read(folder, output="grey"))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: person().image(900, 450, 300, 400), "not a T1-weighted scan"),
        (lambda: person().pet(), "not a T1-weighted scan"),
        (lambda: blurred(np.random.default_rng(0).random(SHAPE), 9) ** 9, "registration failed"),
        (lambda: person().t1()[:, :, 30:60], "of the brain is in the field of view"),
    ],
    ids=["T2", "FDG", "no head", "a slab"],
)
def test_what_is_no_t1_scan_of_a_head_is_refused(make, words):
    with pytest.raises(InputError, match=words):
        SegmentT1()(as_volume(make(), person().affine))


def test_a_warp_that_folds_is_refused(folder, segmented, monkeypatch):
    good = template_warp(segmented)
    crease = np.zeros((3, *FIELD_SHAPE), "f4")
    crease[0, 14, 20:32, 16:28] = 12
    monkeypatch.setattr(anatomy, "fit_warp", lambda *_, **__: Warp(good.matrix, good.displacement + crease, FIELD_GRID))
    with pytest.raises(InputError, match="it folds"):
        SegmentT1()(ReadT1()(folder / "t1.nii"))


@pytest.mark.parametrize(("grey", "white", "worst"), [(8, 2, 0.05), (2, 4, 0.1)], ids=["FDG", "amyloid"])
def test_with_anatomy_a_moved_pet_gives_the_person_s_own_regional_means(folder, grey, white, worst):
    pet, labels = person().pet(grey, white), person().labels(brain(2).atlas).ravel()
    truth = np.bincount(labels, pet.ravel())[1:] / np.bincount(labels)[1:]
    errors = []
    for t1 in (folder / "t1.nii", None):
        means = AverageRegions(Atlas(folder / "atlas.nii.gz"), anatomy=t1, cache_dir=folder)
        errors.append(np.abs(means(as_volume(pet, MOVE @ person().affine)).numpy() / truth - 1))
    assert errors[0].mean() < min(0.025, errors[1].mean() / 1.5) and errors[0].max() < worst


def test_with_anatomy_an_atlas_in_the_t1_scan_s_space_fits_a_moved_pet(folder):
    pet, labels = person().pet(), person().labels(brain(2).atlas)
    means = AverageRegions(Atlas(save(folder / "own.nii", labels)), anatomy=folder / "t1.nii", cache_dir=folder)
    truth = np.bincount(labels.ravel(), pet.ravel())[1:] / np.bincount(labels.ravel())[1:]
    np.testing.assert_allclose(means(as_volume(pet, MOVE @ person().affine)), truth, rtol=0.005)


def test_another_person_s_t1_scan_is_refused(folder):
    with pytest.raises(InputError, match="the T1 scan does not fit this scan"):
        template_warp(as_volume(person(1).pet(), person(1).affine), anatomy=folder / "t1.nii", cache_dir=folder)


def test_smriprep_s_mask_tissues_and_warp_are_used(tmp_path, segmented):
    image = save(tmp_path / "sub-1_desc-preproc_T1w.nii.gz", person().t1())
    maps = {"desc-brain_mask": tissues().brain, "label-GM_probseg": tissues().grey, "label-WM_probseg": tissues().white}
    for name, part in maps.items():
        save(tmp_path / f"sub-1_{name}.nii.gz", person().of(part))
    points = grid_points(FIELD_SHAPE, FIELD_GRID)
    wanted = template_warp(segmented).to_scan(points) + np.array([0.5, 0, 0])
    field = sitk.GetImageFromArray(((wanted - points) * [-1, -1, 1]).transpose(2, 1, 0, 3), isVector=True)
    field.SetOrigin((FIELD_GRID[:3, 3] * [-1, -1, 1]).tolist())
    field.SetSpacing([4.0] * 3)
    field.SetDirection([-1, 0, 0, 0, -1, 0, 0, 0, 1])
    xfm = tmp_path / "sub-1_from-T1w_to-MNI152NLin6Asym_mode-image_xfm.h5"
    sitk.WriteTransform(sitk.CompositeTransform([sitk.DisplacementFieldTransform(field)]), str(xfm))

    with quality.recording() as record:
        theirs = SegmentT1()(ReadT1()(image))
    np.testing.assert_allclose(template_warp(theirs).to_scan(points), wanted, atol=0.01)
    assert float(theirs[1].sum()) == pytest.approx(person().of(tissues().grey).sum(), rel=0.02)
    assert xfm in T1().sources(image) and "1 of 1 scans" in T1().methods([record])


def test_a_dicom_export_gives_its_t1_series_with_the_right_sides(tmp_path):
    values = np.random.default_rng(0).integers(1, 900, (6, 5, 4)).astype("i2")
    for number, description in enumerate(["AAHead_Scout", "t1_mprage_sag", "t2_tse"], 1):
        for index in range(4):
            plane = sitk.GetImageFromArray(values[:, :, index].T * number)
            tags = {"0008|0060": "MR", "0008|0016": "1.2.840.10008.5.1.4.1.1.4", "0008|103e": description}
            tags |= {"0020|000e": f"1.2.3.{number}", "0020|0011": str(number), "0020|0013": str(index + 1)}
            tags |= {"0020|0032": f"0\\0\\{index}", "0020|0037": "1\\0\\0\\0\\1\\0", "0010|0020": "P7"}
            for tag, text in tags.items():
                plane.SetMetaData(tag, text)
            writer = sitk.ImageFileWriter()
            writer.KeepOriginalImageUIDOn()
            writer.SetFileName(str(tmp_path / f"{number}-{index}.dcm"))
            writer.Execute(plane)
    volume = ReadT1()(tmp_path)
    np.testing.assert_array_equal(volume[0], 2 * values)
    np.testing.assert_allclose(apply_affine(volume.affine.numpy(), [5, 4, 3]), [-5, -4, 3])
    assert [(found.subject, found.paths[0].name[0]) for found in T1.find(sorted(tmp_path.iterdir()))] == [("P7", "2")]


def test_each_visit_s_most_useful_image_is_found(tmp_path):
    wanted = {
        "derivatives/smriprep/sub-1/anat/sub-1_desc-preproc_T1w.nii.gz": "1",
        "sub-2/ses-a/anat/sub-2_ses-a_T1w.nii.gz": "2",
        "t1/sub-3.nii.gz": "3",
        "P004_MPRAGE.nii": "P004",
        "ADNI/901_S_0001/Accelerated_Sag_IR-FSPGR/2015-04-09_10_00_00.0/I77/ADNI_901_S_0001_MR_I77.nii": "901_S_0001",
    }
    others = [
        "sub-1/anat/sub-1_T1w.nii.gz",
        "derivatives/smriprep/sub-1/anat/sub-1_space-MNI152NLin2009cAsym_desc-preproc_T1w.nii.gz",
        "derivatives/smriprep/sub-2/anat/sub-2_desc-preproc_T1w.nii.gz",
        "sub-2/ses-a/anat/sub-2_ses-a_T2w.nii.gz",
        "sub-2/ses-a/anat/sub-2_ses-a_T1map.nii.gz",
        "sub-2/ses-a/pet/sub-2_ses-a_space-T1w_pet.nii.gz",
        "P004_T1_mask.nii",
        "P005_visit1_pet.nii",
    ]
    found = T1.find([tmp_path / name for name in [*wanted, *others]])
    assert {scan.paths[0].relative_to(tmp_path).as_posix(): scan.subject for scan in found} == wanted


def test_real_heads_that_are_hard_to_fit_pass(data):
    """One has a scalp as bright as its brain, and the other very large ventricles."""
    for name in ("IXI159", "IXI175"):
        with quality.recording() as record:
            grey, white, head = extract("t1", data / "ixi_t1" / "t1" / f"sub-{name}.nii.gz", output="volumes")
        assert not record.concerns and 0.6 * head < grey + white < head
