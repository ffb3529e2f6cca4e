"""Lists of names with the quirks of those that atlases come with."""

import pytest

from neurobraid.imaging.region_names import names_file, read_names


@pytest.mark.parametrize(
    ("image", "name", "text"),
    [
        ("ROI_MNI_V7.nii", "ROI_MNI_V7.txt", "tAV_L\tNorth_L\t1\ntAV_R\tNorth_R\t3\n"),
        ("AAL3v1_1mm.nii.gz", "AAL3v1_1mm.nii.txt", "1 North_L 1\n2 Unused_L \n3 North_R 3\n"),
        ("a.nii", "a.txt", "0|None|background|0\n1|North_L|north (left)|1\n3|North_R|north (right)|1\n"),
        ("a.nii", "a.txt", "1,North_L\n3,North_R\n"),
        ("a.nii", "a.csv", "ROI Label,ROI Name,R,A,S\n1,North_L,-9,4,5\n3,North_R,9,4,5\n"),
        ("a_order_FSLMNI152_2mm.nii.gz", "a_order.txt", "1\tNorth_L\t12\t18\t13\t0\n3\tNorth_R\t12\t18\t14\t0\n"),
        ("a_246_2mm.nii.gz", "a_246_LUT.txt", "1 North_L 0 255 0 0\n3 North_R 0 0 255 0\n"),
    ],
)
def test_names_are_found_and_hold_nothing_else(tmp_path, image, name, text):
    (tmp_path / name).write_text(text)
    names = read_names(names_file(tmp_path / image), {1, 3})
    assert (names[1], names[3]) == ("North_L", "North_R")
