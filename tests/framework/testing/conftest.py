import importlib
import sys

import pytest

from neurobraid.host import installed


@pytest.fixture
def site(tmp_path, monkeypatch):
    """An empty folder on the import path. What is installed there is forgotten after the test."""
    (folder := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(folder)
    installed.cache_clear()
    yield folder
    installed.cache_clear()
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(folder)):
            del sys.modules[name]


@pytest.fixture
def install(site):
    """Lays out a one-module distribution as pip would."""

    def install(distribution, code):
        module = distribution.replace("-", "_")
        (site / f"{module}.py").write_text(code)
        (record := site / f"{module}-1.2.dist-info").mkdir()
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1.2\n")
        (record / "entry_points.txt").write_text(f"[neurobraid]\nplugin = {module}\n")
        importlib.invalidate_caches()
        installed.cache_clear()

    return install
