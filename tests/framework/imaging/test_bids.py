from pathlib import Path

import pytest

from neurobraid.errors import InputError
from neurobraid.imaging import bids


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/d/sub-007/ses-b/func/sub-007_ses-b_task-rest_bold.nii.gz", ("007", "b")),
        ("/d/sub-007/ses-b/pet/image.nii", ("007", "b")),
        ("/d/ses-old/copies/sub-007_cbf.nii", ("007", "")),
        ("/d/P017_fa.nii.gz", ("P017", "")),
        ("/d/Pitt_0050003_rois_cc200.1D", ("Pitt_0050003", "")),
        ("/d/P017/anat/T1w.nii.gz", ("P017", "")),
    ],
)
def test_a_file_is_given_to_its_person_and_visit(path, expected):
    assert bids.subject_and_visit(Path(path)) == expected


def test_a_sidecar_inherits_from_above_and_not_from_other_tasks_or_people(tmp_path):
    func = tmp_path / "sub-1" / "func"
    func.mkdir(parents=True)
    (tmp_path / "task-rest_bold.json").write_text('{"RepetitionTime": 2, "EchoTime": 0.03}')
    (tmp_path / "task-motor_bold.json").write_text('{"Motor": true}')
    (func / "sub-11_task-rest_bold.json").write_text('{"Other": true}')
    (func / "sub-1_task-rest_bold.json").write_text('{"RepetitionTime": 0.8}', encoding="utf-8-sig")
    assert bids.sidecar(func / "sub-1_task-rest_run-2_bold.nii.gz") == {"RepetitionTime": 0.8, "EchoTime": 0.03}


@pytest.mark.parametrize("content", [b"", b'{"a": ', b"[1]", b"\xff\xfe\xfa", b"[" * 100_000])
def test_a_broken_sidecar_is_named(tmp_path, content):
    (tmp_path / "a_asl.json").write_bytes(content)
    with pytest.raises(InputError, match=r"a_asl\.json"):
        bids.sidecar(tmp_path / "a_asl.nii")
