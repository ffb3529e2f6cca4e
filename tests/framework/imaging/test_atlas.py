import gzip
import io
import pickle

import nibabel as nib
import numpy as np
import pytest
import requests
from nibabel.affines import from_matvec

from neurobraid import quality
from neurobraid.errors import InputError
from neurobraid.imaging import Atlas, schaefer

FSL, ICBM = "MNI152NLin6Asym", "MNI152NLin2009cAsym"
BLOCKS = nib.Nifti1Image(np.int16([0, 30, 7, 7]).reshape(4, 1, 1), np.diag([-2.0, 2, 2, 1]))


def hundred(shift):
    return nib.Nifti1Image(np.roll(np.arange(125, dtype="f4") % 101, shift).reshape(5, 5, 5), np.eye(4))


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty TemplateFlow folder, and no network."""

    def offline(*_, **__):
        raise requests.ConnectionError

    monkeypatch.setenv("TEMPLATEFLOW_HOME", str(tmp_path / "templateflow"))
    monkeypatch.setattr(requests, "get", offline)
    return tmp_path / "templateflow"


def supply(home, space, image):
    path = home / f"tpl-{space}" / f"tpl-{space}_res-02_atlas-Schaefer2018_desc-100Parcels7Networks_dseg.nii.gz"
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(image, path)


def test_schaefer_comes_in_the_space_that_the_scan_declares(home):
    supply(home, FSL, hundred(0))
    supply(home, ICBM, hundred(1))
    for declared, space, shift in [(None, FSL, 0), (ICBM, ICBM, 1), ("MNI152NLin2009cSym", ICBM, 1)]:
        with quality.recording() as record:
            labels = Atlas("schaefer100").labels(declared)
        np.testing.assert_array_equal(labels.array, hundred(shift).get_fdata())
        assert record.atlas_space == space and labels.names[0] == "7Networks_LH_Vis_1"
    assert "MNI152NLin2009cSym" in record.warnings[0] and ICBM in record.warnings[0]
    with pytest.raises(InputError, match=f"MNIInfant.*{FSL}"):
        Atlas("schaefer100").labels("MNIInfant")


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_with_no_network_the_message_says_how_to_supply_the_atlas(home):
    with pytest.raises(InputError, match=f"copy the file to {home}.*100Parcels7Networks.*label image"):
        Atlas("schaefer100").labels()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_schaefer_is_downloaded_once(home, monkeypatch):
    asked = []

    def answer(url, **_):
        asked.append(url)
        response = requests.Response()
        response.status_code, response.raw = 200, io.BytesIO(gzip.compress(hundred(3).to_bytes()))
        return response

    monkeypatch.setattr(requests, "get", answer)
    for _ in range(2):
        np.testing.assert_array_equal(Atlas("schaefer100").labels(ICBM).array, hundred(3).get_fdata())
    assert [url.rpartition("/")[2] for url in asked] == [
        file.name for file in home.glob("*/*100P*") if file.stat().st_size and file.suffix == ".gz"
    ]


def test_a_saved_schaefer_needs_no_templateflow(home, tmp_path, monkeypatch):
    supply(home, ICBM, hundred(1))
    source = Atlas("schaefer100").save(tmp_path / "bundle", [ICBM])
    monkeypatch.setenv("TEMPLATEFLOW_HOME", str(tmp_path / "nowhere"))
    labels = Atlas(source, tmp_path / "bundle").labels(ICBM)
    assert (labels.space, len(labels.names), labels.names[0]) == (ICBM, 100, "7Networks_LH_Vis_1")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("own_res-2_dseg.csv", "Label;Name\n30;=far\n7;near\n"),
        ("own_dseg.tsv", "index\tname\n0\tbackground\n7\tnear\n30\t=far\n"),
        ("own_res-2_dseg.txt", "# table\n7 near 1 2 3 0\n8 unused 1 2 3 0\n30 =far 1 2 3 0\n"),
    ],
)
def test_a_label_image_has_its_names_in_label_order_and_survives_saving(tmp_path, name, text):
    nib.save(BLOCKS, path := tmp_path / "own_res-2_dseg.nii")
    unnamed = Atlas(str(path)).fingerprint()
    (tmp_path / name).write_text(text)
    atlas = pickle.loads(pickle.dumps(Atlas(str(path))))
    saved = Atlas(atlas.save(tmp_path / "bundle", []), tmp_path / "bundle")
    assert atlas.labels().names == saved.labels().names == ("near", "=far")
    assert unnamed != atlas.fingerprint() == saved.fingerprint()
    np.testing.assert_array_equal(saved.labels().centroids, [[-5, 0, 0], [-2, 0, 0]])


def test_a_label_image_in_another_space_is_refused_with_both_names(tmp_path):
    nib.save(BLOCKS, path := tmp_path / f"own_space-{FSL}_dseg.nii")
    with pytest.raises(InputError, match=f"{ICBM}.*{FSL}"):
        Atlas(str(path)).labels(ICBM)


def test_what_is_no_atlas_is_refused(tmp_path):
    with pytest.raises(InputError, match='Did you mean "schaefer400"'):
        Atlas("shaefer400").check()
    nib.save(nib.Nifti1Image(np.full((2, 2, 2), 0.5), np.eye(4)), tmp_path / "map.nii")
    with pytest.raises(InputError, match="whole numbers"):
        Atlas(str(tmp_path / "map.nii")).labels()
    nib.save(BLOCKS, tmp_path / "own.nii")
    (tmp_path / "own.tsv").write_text("index\tname\n7\tnear\n")
    with pytest.raises(InputError, match="such as 30"):
        Atlas(str(tmp_path / "own.nii")).labels()


def test_schaefer_has_the_corrected_names(home):
    supply(home, FSL, hundred(0))
    assert Atlas("schaefer100").labels().names[24] == "7Networks_LH_SalVentAttn_FrOperIns_1"
    assert {name.split("_")[3] for name in schaefer.region_names(400)[158:165]} == {"Par"}


@pytest.mark.parametrize("parcels", [100, 200, 400])
def test_schaefer_s_names_are_the_authors(data, parcels):
    table = data / "schaefer2018" / f"Schaefer2018_{parcels}Parcels_7Networks_order.tsv"
    assert list(schaefer.region_names(parcels)) == [row.split("\t")[1] for row in table.read_text().splitlines()[1:]]


def supply_cerebra(home, image):
    path = home / "tpl-MNI152NLin2009cSym" / "tpl-MNI152NLin2009cSym_res-1_atlas-CerebrA_dseg.nii.gz"
    path.parent.mkdir(parents=True)
    nib.save(image, path)


def test_cerebra_s_regions_lie_where_their_names_say(data, home):
    supply_cerebra(home, nib.load(data / "cerebra" / "cerebra_1mm.nii.gz"))
    whole, deep = Atlas("cerebra").labels(ICBM), Atlas("cerebra_deep").labels()
    assert (len(whole.names), len(deep.names)) == (102, 14)
    assert [name.startswith("Left") for name in whole.names] == list(whole.centroids[:, 0] < 0)
    places = dict(zip(deep.names, deep.centroids, strict=True))
    np.testing.assert_allclose(places["Left Hippocampus"], [-26, -22, -14], atol=4)
    np.testing.assert_allclose(places["Right Thalamus"], [12, -18, 7], atol=4)


def test_in_a_list_the_first_atlas_wins_and_the_grid_holds_all(tmp_path):
    nib.save(BLOCKS, tmp_path / "first.nii")
    nib.save(nib.Nifti1Image(np.int16([7, 7, 2, 2, 2]).reshape(5, 1, 1), np.diag([2.0, 2, 2, 1])), tmp_path / "b.nii")
    nib.save(nib.Nifti1Image(np.int16([[[1]]]), from_matvec(2 * np.eye(3), [-2, 0, 0])), tmp_path / "hidden.nii")
    labels = Atlas([tmp_path / "first.nii", tmp_path / "b.nii", tmp_path / "hidden.nii"]).labels()
    assert labels.names == ("region 7", "region 30", "region 2", "region 7 (2)", "region 1")
    assert list(labels.counts) == [2, 1, 3, 2, 0]
    np.testing.assert_allclose(labels.centroids[:4, 0], [-5, -2, 6, 1])


def test_a_saved_list_gives_the_same_regions_with_no_templateflow(home, tmp_path, monkeypatch):
    supply(home, FSL, hundred(0))
    supply_cerebra(home, nib.Nifti1Image(np.int16([99, 48, 1]).repeat(9).reshape(3, 3, 3), np.diag([-9, 9, 9, 1])))
    nib.save(BLOCKS, tmp_path / "own.nii")
    atlas = Atlas(["schaefer100", "cerebra_deep", tmp_path / "own.nii"])
    before, source = atlas.labels(), atlas.save(tmp_path / "bundle", [FSL])
    monkeypatch.setenv("TEMPLATEFLOW_HOME", str(tmp_path / "nowhere"))
    after = Atlas(source, tmp_path / "bundle").labels()
    assert len(before.names) == 116 and before.names == after.names
    assert before.counts[before.names.index("Right Hippocampus")] > 0
    np.testing.assert_array_equal(before.array, after.array)
