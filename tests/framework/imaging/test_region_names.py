import contextlib

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neurobraid.errors import InputError
from neurobraid.imaging import Atlas
from neurobraid.imaging.region_names import read_names

SEEDED = settings(max_examples=60, derandomize=True, deadline=None, database=None)
FSL = """<?xml version="1.0" encoding="ISO-8859-1"?><atlas><header><type>{}</type><images>
<imagefile>/Set/Set-cort-prob-2mm</imagefile><summaryimagefile>/Set/Set-cort-maxprob-thr25-2mm</summaryimagefile>
</images></header><data><label index="{}" x="1" y="2" z="3">North pole</label><label index="{}">South</label></data>
</atlas>"""
AAL = "<atlas><data><label><index>{}</index><name>North pole</name></label><label><index>{}</index><name>South</name>"
LINES = {
    "FreeSurfer": "{label}  {name}  12 200 7 0",
    "MRIcron": "{label} {name} {code}",
    "MRIcron, with the codes in the image": "{code} {name} {label}",
    "AAL": "ABC\t{name}\t{label}",
    "AAL with spaces": "ABC {name} {label}",
    "ITK-SNAP": '{label} 255 0 0 1 1 1 "{name}"',
    "plain": "{label}\t{name}",
}


def save(path, array):
    path.parent.mkdir(exist_ok=True)
    image = nib.MGHImage if path.suffix == ".mgz" else nib.Nifti1Image
    nib.save(image(array, np.eye(4)), path)
    return Atlas(path)


def two_labels(first, second):
    return np.int32([0, first, second, second]).reshape(4, 1, 1)


@SEEDED
@given(
    style=st.sampled_from(list(LINES)),
    names=st.dictionaries(
        st.integers(1, 4000),
        st.from_regex(r"[A-Z][a-zé]{1,6}([ _-][A-Za-z][a-z0-9]{0,4}){0,2}", fullmatch=True),
        min_size=1,
        max_size=6,
    ).filter(lambda names: len(set(names.values())) == len(names)),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_each_program_s_text_gives_the_names(tmp_path_factory, style, names, ending, encoding):
    lines = [LINES[style].format(label=label, name=name, code=5000 + label) for label, name in names.items()]
    path = tmp_path_factory.getbasetemp() / "names.txt"
    path.write_bytes(ending.join(["# regions", *lines, ""]).encode(encoding))
    assert read_names(path, set(names)) == names


@SEEDED
@given(
    content=st.binary(max_size=80) | st.text('0123456789²-. \t\n,#"<>/=labeindx', max_size=80).map(str.encode),
    suffix=st.sampled_from([".txt", ".xml", ".tsv", ".csv"]),
)
def test_any_content_gives_all_the_names_or_an_input_error(tmp_path_factory, content, suffix):
    path = tmp_path_factory.getbasetemp() / f"names{suffix}"
    path.write_bytes(content)
    with contextlib.suppress(InputError):
        assert {1, 2} <= set(read_names(path, {1, 2}))


@pytest.mark.parametrize(
    ("image", "labels", "file", "text"),
    [
        ("aal.nii", (4001, 7011), "aal.txt", "NOG\tNorth pole\t4001\r\nSUG\tSouth\t7011\r\n"),
        ("aal.nii.gz", (1, 2), "aal.nii.txt", "1 North pole 4001\n2 South 7011\n"),
        ("AAL.nii", (4001, 7011), "AAL.xml", AAL.format(4001, 7011) + "</label></data></atlas>"),
        ("Set/Set-cort-maxprob-thr50-1mm.nii.gz", (1, 2), "Set-Cortical.xml", FSL.format("Probabilistic", 0, 1)),
        ("Set/Set-cort-prob-2mm.nii.gz", (1, 2), "Set-Cortical.xml", FSL.format("Label", 1, 2)),
        (
            "mri/aparc+aseg.mgz",
            (17, 1035),
            "FreeSurferColorLUT.txt",
            "0 x 0 0 0\n17 North pole 1 2 3\n1035 South 1 2 3",
        ),
        ("deep.nii", (1, 2), "deep_label.txt", "North pole\nSouth\n"),
    ],
)
def test_the_names_are_found_where_each_program_keeps_them(tmp_path, image, labels, file, text):
    (tmp_path / file).write_text(text)
    assert save(tmp_path / image, two_labels(*labels)).labels().names == ("North pole", "South")


def test_a_number_that_tells_names_apart_is_kept(tmp_path):
    (tmp_path / "areas.txt").write_text("1 Area 4\n2 Area 6\n")
    assert save(tmp_path / "areas.nii", two_labels(1, 2)).labels().names == ("Area 4", "Area 6")


@pytest.mark.parametrize("certainty", [1, 100])
@pytest.mark.parametrize(
    ("file", "text"),
    [("Set.xml", FSL.format("Probabilistic", 0, 1)), ("Set-cort-prob-2mm.csv", "index,name\n0,North pole\n1,South\n")],
)
def test_a_probabilistic_atlas_gives_each_voxel_its_likeliest_region(tmp_path, certainty, file, text):
    (tmp_path / file).write_text(text)
    chances = certainty * np.float32([[0.9, 0.1], [0.3, 0.6], [0.2, 0.1], [0, 0]]).reshape(4, 1, 1, 2)
    labels = save(tmp_path / "Set-cort-prob-2mm.nii.gz", chances).labels()
    assert list(labels.array.ravel()) == [1, 2, 0, 0] and labels.names == ("North pole", "South")


def test_a_series_is_no_probabilistic_atlas(tmp_path):
    with pytest.raises(InputError, match="neither probabilities nor percentages"):
        save(tmp_path / "bold.nii", np.full((2, 2, 2, 5), 900, "f4")).labels()
