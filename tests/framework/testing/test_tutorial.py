import re
import runpy
import shlex
from pathlib import Path

import pandas as pd
import pytest
from tests.framework.testing.commands import ROOT, neurobraid, pip_install

from neurobraid.contracts import Connectome, Loss, Modality, Model, Network, Plugin

BLOCK = re.compile(r"(?:Replace\s+`([^`]+)`\s+with:\s+)?^```\w+\n(.*?)^```", re.MULTILINE | re.DOTALL)


def test_the_tutorial_works_from_top_to_bottom(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file, text in BLOCK.findall((ROOT / "docs/plugins.md").read_text()):
        if file:
            assert Path(file).is_file()
            Path(file).write_text(text)
            continue
        for line in text.replace("\\\n", "").splitlines():
            match shlex.split(line):
                case ["cd", folder]:
                    monkeypatch.chdir(folder)
                case ["neurobraid", *arguments]:
                    assert (
                        neurobraid(*arguments, *(["--epochs", 2, "--folds", 2] if "--atlas" in arguments else [])) == 0
                    )
                case ["pip", "install", "-e", package]:
                    pass
                case ["pytest"]:
                    pip_install(site, package)  # Only now, because a copy does not follow edits as -e does.
                    tests = runpy.run_path(str(next(Path("tests").glob("test_*.py"))))
                    for name in filter(lambda name: name.startswith("test_"), tests):
                        tests[name](tmp_path / name)
                case ["python", script]:
                    runpy.run_path(script, run_name="__main__")
                case _:
                    pytest.fail(f"the tutorial has a command that is not tested: {line}")
    assert "Voxels left out" in Path("runs/first/qc.html").read_text()
    assert list(pd.read_csv("runs/new/predictions.csv").predicted) == ["control", "patient"]


@pytest.mark.parametrize("contract", [Modality, Connectome, Model, Network, Loss])
def test_the_reference_covers_every_member(contract):
    reference = (ROOT / "docs/contracts.md").read_text()
    members = {*vars(contract), *getattr(contract, "__class_vars__", ())} - set(dir(Plugin))
    assert not [name for name in members if not name.startswith("_") and not re.search(rf"`{name}[`(]", reference)]
