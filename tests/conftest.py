import os
from pathlib import Path

import pytest

os.environ.setdefault("PYTHONUTF8", "1")  # For the workers: a compiled library can reset the locale to ASCII.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")  # The other cores are taken, so studies start no workers unasked.


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which is not part of the project."""
    folder = os.environ.get("NEUROBRAID_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set NEUROBRAID_DATA to the folder of public data sets")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEUROBRAID_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def no_figures(monkeypatch):
    """For a test that looks at no picture: drawing them takes most of a small study's time."""
    monkeypatch.setattr("neurobraid.report.gallery.Gallery.figure", lambda *_, **__: "")
