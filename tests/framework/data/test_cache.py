import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from neurobraid.cohort.table import Cohort
from neurobraid.contracts import Kind, Modality
from neurobraid.data import storage
from neurobraid.data.loading import load_dataset
from neurobraid.data.view_settings import make_view
from neurobraid.data.views import View
from neurobraid.data.workers import Workers
from neurobraid.errors import Problems


@pytest.fixture
def reads(monkeypatch):
    """One item for each time that a scan is really read."""
    calls, original = [], View.read
    monkeypatch.setattr(View, "read", lambda view, source: calls.append(source) or original(view, source))
    return calls


def read(path, folder, **spec):
    view = make_view("bold", {"modality": "bold", "connectome": "pearson", **spec}, None)
    cohort = Cohort.read(pd.DataFrame({"subject": ["a"], "bold": [path]}), "subject", [], Problems(), folder)
    return load_dataset(cohort, [view], folder, Workers(1), folder)[0].inputs["bold"][0]


@pytest.fixture
def scan(tmp_path):
    np.save(tmp_path / "scan.npy", np.random.default_rng(0).normal(size=(30, 4)))
    return tmp_path / "scan.npy"


def test_a_scan_is_read_once_into_a_private_folder(scan, tmp_path, reads):
    first, second = (read(scan, tmp_path / "cache") for _ in range(2))
    assert len(reads) == 1
    assert torch.equal(first, second)
    assert (tmp_path / "cache").stat().st_mode & 0o077 == 0


def test_another_setting_or_plugin_version_is_read_again(scan, tmp_path, reads, monkeypatch):
    read(scan, tmp_path)
    read(scan, tmp_path, connectome="partial")
    monkeypatch.setattr("neurobraid_plugins.connectomes.correlation.Pearson.version", 99)
    read(scan, tmp_path)
    assert len(reads) == 3


@settings(max_examples=20, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(row=st.integers(0, 29), column=st.integers(0, 3), value=st.floats(-50, 50))
def test_any_change_to_a_scan_shows_in_the_result(scan, tmp_path, row, column, value):
    read(scan, tmp_path / "cache")
    values = np.load(scan)
    values[row, column] = value
    np.save(scan, values)
    np.testing.assert_allclose(read(scan, tmp_path / "cache"), np.corrcoef(values.T), atol=1e-5)


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:50], lambda b: b[:-3] + b"abc", lambda b: b"x" * len(b)]
)
def test_a_damaged_entry_is_made_again(scan, tmp_path, damage):
    right = read(scan, tmp_path / "cache")
    (entry,) = (tmp_path / "cache").rglob("*.safetensors")
    entry.write_bytes(damage(entry.read_bytes()))
    assert torch.equal(read(scan, tmp_path / "cache"), right)


def test_a_large_view_stays_on_disk_until_its_owner_is_gone(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "IN_MEMORY_VALUES", 10)
    rows, values = storage.zeros((5, 2, 3), tmp_path), torch.randn(2, 2, 3)
    rows[torch.tensor([4, 1])] = values
    copy = pickle.loads(pickle.dumps(rows))
    assert torch.equal(copy[torch.tensor([1, 0, 4])], torch.stack([values[1], torch.zeros(2, 3), values[0]]))
    del copy
    assert len(list(tmp_path.iterdir())) == 1
    del rows
    assert not list(tmp_path.iterdir())


class Neighbourly(Modality):
    """Like a DICOM slice, its result depends on the whole folder, and on which file is named."""

    kind = Kind.VECTOR

    def sources(self, path):
        return path.parent.iterdir()

    def transform(self):
        return lambda path: torch.from_numpy(np.load(path))


def test_two_patients_in_one_folder_get_their_own_scans(tmp_path):
    (tmp_path / "scans").mkdir()
    for number in range(2):
        np.save(tmp_path / f"scans/{number}.npy", [number])
    table = pd.DataFrame({"subject": ["a", "b"], "x": sorted((tmp_path / "scans").iterdir())})
    for _ in ("cold", "warm"):
        cohort, view = Cohort.read(table, "subject", [], Problems(), tmp_path), View("x", ("x",), "", Neighbourly())
        dataset, readings = load_dataset(cohort, [view], tmp_path / "cache", Workers(1), tmp_path)
        assert dataset.inputs["x"].tolist() == [[0], [1]]
        assert readings[0, "x"].files != readings[1, "x"].files
