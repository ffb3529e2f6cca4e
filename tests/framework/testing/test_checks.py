"""Each check fails on a plugin that is broken for the purpose, and passes on the sound one that it was made from."""

import gzip
import random
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from torch import nn
from torch.nn.functional import cross_entropy

from neurobraid.contracts import Connectome, Kind, Loss, Modality, Model, Network, Schedule, Step
from neurobraid.errors import InputError
from neurobraid.imaging import ReadVolume
from neurobraid.testing import ContractError, check_connectome, check_loss, check_modality, check_model, example_cohort


class Map(Modality):
    """Sound, unless it is given a fault."""

    kind = Kind.VOLUME
    fault: str = ""

    def output_kind(self):
        kinds = {"bright": Kind.IMAGE, "names": Kind.VECTOR, "indexes": Kind.VECTOR, "oblong": Kind.MATRIX}
        return kinds.get(self.fault, Kind.VOLUME)

    def transform(self):
        return (lambda path: ReadVolume()(path)) if self.fault == "lambda" else self.read

    def read(self, path):
        if self.fault == "traceback":
            nib.load(path)
        try:
            volume = ReadVolume()(path)
        except InputError:
            if self.fault == "swallows" or (self.fault == "half" and path.read_bytes().startswith(b"\x1f\x8b")):
                return torch.zeros(1, 2, 2, 2)
            raise
        return {
            "array": lambda: volume.numpy(),
            "flat": lambda: volume[0],
            "oblong": lambda: volume[0, 0],
            "infinite": lambda: volume / 0,
            "bare": lambda: volume.as_tensor(),
            "random": lambda: volume + random.random(),
            "bright": lambda: volume.mean(-1) * 255,
            "names": lambda: MetaTensor(torch.ones(3), meta={"names": ["a"]}),
            "indexes": lambda: volume[0, :4].mean().reshape(1),
            "affine": lambda: MetaTensor(volume.as_tensor()),
            "reads more": lambda: volume * len(gzip.decompress((path.parents[1] / "atlas.nii.gz").read_bytes())),
            "looks for more": lambda: volume * (1 + (path.parents[1] / "atlas.nii.gz").exists()),
        }.get(self.fault, lambda: volume)()


class Undescribed(Map):
    pass


class Undeclared(Modality):
    """It has no kind."""


class Clashing(Map):
    """It takes a view's key."""

    column: int = 0


class Unsaveable(Map):
    """JSON has no such type."""

    folder: Any = Path("a")


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return example_cohort(tmp_path_factory.mktemp("example"), people=1).scan


def test_sound_plugins_pass_and_the_source_is_left_alone(scan):
    before = scan.read_bytes()
    check_modality(Map, scan)
    check_connectome(Gaps)
    check_connectome(Gaps(fault="sound step"))
    check_model(Linear)
    check_loss(Entropy)
    check_loss(Entropy, model=Linear())
    assert scan.read_bytes() == before


@pytest.mark.parametrize(
    ("modality", "advice"),
    [
        (Undescribed, "no docstring"),
        (Undeclared, "lacks kind"),
        (Clashing, 'Rename the setting "column"'),
        (Unsaveable, "stores them as JSON"),
        (Path, "subclass of neurobraid.contracts.Modality"),
        (Map(fault="lambda"), "not lambdas"),
        (Map(fault="array"), "floating-point torch tensor"),
        (Map(fault="flat"), r"a volume is \(1, X, Y, Z\)"),
        (Map(fault="oblong"), r"a matrix is \(R, R\)"),
        (Map(fault="infinite"), "not finite"),
        (Map(fault="bare"), "no affine"),
        (Map(fault="bright"), "within 0 to 1"),
        (Map(fault="names"), "one name for each"),
        (Map(fault="random"), "Seed anything random"),
        (Map(fault="reads more"), r"FileNotFoundError.* List every file that is read in sources\(\)"),
        (Map(fault="looks for more"), r"another result. List every file"),
        (Map(fault="indexes"), "another orientation"),
        (Map(fault="affine"), "another orientation"),
        (Map(fault="traceback"), "On an empty file, users would see a traceback"),
        (Map(fault="swallows"), "gave a result for an empty file"),
        (Map(fault="half"), "gave a result for a truncated file"),
    ],
)
def test_a_broken_modality_is_told_what_to_change(scan, modality, advice):
    with pytest.raises(ContractError, match=advice):
        check_modality(modality, scan)


class Centre(Step):
    def __init__(self, fault):
        super().__init__(*([] if fault == "forgetful step" else ["mean"]))
        self.fault = fault

    def fit(self, values):
        self.mean = values.mean(0)

    def forward(self, values):
        centred = values - (values.mean(0) if self.fault == "batch step" else self.mean)
        return centred.flatten(1) if self.fault == "flat step" else centred


SHARED_STEP = Centre("")


class Gaps(Connectome):
    """Sound, unless it is given a fault."""

    accepts = Kind.VOLUME
    fault: str = ""

    def build(self, values):
        if self.fault == "in place":
            values += 1
        means = values.nan_to_num().mean(0) if self.fault == "padding" else values.nanmean(0)
        if self.fault == "constant":
            means = means / (values - means).abs().nanmean(0)
        matrix = (means[:, None] - means).abs()
        matrix = matrix if self.fault in ("empty", "constant") else matrix.nan_to_num()
        changed = {"flat": matrix.flatten(), "random": matrix + random.random(), "ordered": matrix.triu()}
        return changed.get(self.fault, matrix)

    def step(self):
        if self.fault == "shared step":
            return SHARED_STEP
        return Centre(self.fault) if self.fault.endswith("step") else None


class Boastful(Gaps):
    """It is not scale free."""

    scale_free = True


@pytest.mark.parametrize(
    ("builder", "advice"),
    [
        (Gaps(fault="flat"), r"tensor \(R, R\)"),
        (Gaps(fault="random"), "Seed anything random"),
        (Gaps(fault="ordered"), "Treat every column alike"),
        (Gaps(fault="in place"), "Work on a copy"),
        (Gaps(fault="constant"), "from a constant region is not finite"),
        (Gaps(fault="empty"), "all NaN is not finite"),
        (Gaps(fault="padding"), "Leave NaN out"),
        (Boastful, "Set scale_free = False"),
        (Gaps(fault="shared step"), "Return a new one"),
        (Gaps(fault="flat step"), "in the shape of the batch"),
        (Gaps(fault="batch step"), "who else is in the batch"),
        (Gaps(fault="forgetful step"), "state_dict"),
    ],
)
def test_a_broken_builder_is_told_what_to_change(builder, advice):
    with pytest.raises(ContractError, match=advice):
        check_connectome(builder)


SHARED_LAYER = nn.Linear(5, 2)


class Layer(Network):
    def __init__(self, classes, fault):
        super().__init__("kept")
        self.layer = SHARED_LAYER if fault == "shared" else nn.Linear(5, {"binary": 2, "wide": 9}.get(fault, classes))
        self.fault, self.offset = fault, 0.0

    def prepare(self, fold):
        if self.fault == "forgetful":
            self.offset = 1.0
        if self.fault == "unseeded":
            self.kept = torch.tensor([np.random.default_rng().random()])
        if self.fault == "hoarding":
            self.kept = fold.inputs["view0"][fold.training]
        return fold.inputs

    def forward(self, inputs, present):
        values = inputs["view0"] + self.offset + (self.kept if self.fault == "unseeded" else 0)
        if self.fault == "batch":
            values = values - values.mean(0)
        if self.fault == "absent":
            values = values / present["view0"][:, None]
        if self.fault == "numpy":
            values = torch.from_numpy(np.tanh(values.numpy()))
        if self.fault == "steep":
            values = values + (0 * values).sqrt()
        if self.fault == "peeking":
            values = values + inputs["view1"]
        logits = self.layer(nn.functional.dropout(values, training=self.fault == "dropout"))
        if self.fault == "root":
            logits = logits + (0 * logits).sqrt()
        return {"logits": logits.detach() if self.fault == "detached" else logits}

    def inspect(self, inputs, present):
        return {"facts": 1} if self.fault == "panels" else super().inspect(inputs, present)


class Linear(Model):
    """Sound, unless it is given a fault."""

    accepts = frozenset({Kind.VECTOR})
    fault: str = ""

    def network(self, task):
        return nn.Linear(5, 2) if self.fault == "module" else Layer(task.classes, self.fault)

    def schedule(self):
        return Schedule(epochs=3)

    def scored_on(self, task):
        return {"peeking": ("view0",), "lost": ("other",)}.get(self.fault, tuple(task.views))


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        ("module", "subclass of neurobraid.contracts.Network"),
        ("shared", "share their weights"),
        ("lost", "scored_on should name"),
        ("binary", r"here \(12, 3\), not \(12, 2\).*task.classes"),
        ("wide", r"here \(\d+, 2\), not"),
        ("detached", "No gradient reaches"),
        ("root", "gradients must be finite"),
        ("absent", "lacks a view"),
        ("peeking", "only the views in scored_on"),
        ("dropout", "Scoring twice"),
        ("batch", "who else is in the batch"),
        ("numpy", "detach one before leaving torch"),
        ("steep", "slopes of the logits are not finite"),
        ("panels", "returns Panels"),
        ("forgetful", "reloaded network"),
        ("unseeded", "Two fits with one seed"),
        ("hoarding", "training visit's own values"),
    ],
)
def test_a_broken_model_is_told_what_to_change(fault, advice):
    with pytest.raises(ContractError, match=advice):
        check_model(Linear(fault=fault))


class Entropy(Loss):
    """Sound, unless it is given a fault."""

    fault: str = ""

    def compute(self, outputs, batch):
        logits = outputs["logits"]
        each = cross_entropy(logits, batch.labels, reduction="none")
        return {
            "vector": lambda: each,
            "detached": lambda: each.mean().detach(),
            "random": lambda: each.mean() + random.random(),
            "undeclared": lambda: outputs["embedding"].mean(),
            "in place": lambda: logits.mul_(2).mean(),
            "patients": lambda: each[batch.labels == 1].mean(),
            "log": lambda: -logits.softmax(1).log().mean(),
            "root": lambda: each.mean() + (0 * each).sqrt().mean(),
            "spread": lambda: (each - each.mean()).square().sum() / (len(each) - 1),
            "first": lambda: each[0],
        }.get(self.fault, each.mean)()


class Demanding(Entropy):
    """It needs more than logits."""

    needs = ("logits", "embedding")


@pytest.mark.parametrize(
    ("loss", "advice"),
    [
        (Entropy(fault="vector"), "Return a scalar"),
        (Entropy(fault="detached"), "No gradient reaches"),
        (Entropy(fault="random"), "Two calls differ"),
        (Entropy(fault="undeclared"), "KeyError.* in needs"),
        (Entropy(fault="in place"), "change none in place"),
        (Entropy(fault="patients"), "one class the loss is not finite"),
        (Entropy(fault="log"), "confident logits the loss is not finite"),
        (Entropy(fault="root"), "gradient is not finite"),
        (Entropy(fault="spread"), "one visit the loss is not finite"),
        (Entropy(fault="first"), "order of the visits"),
        (Demanding, "Pass example outputs"),
    ],
)
def test_a_broken_loss_is_told_what_to_change(loss, advice):
    with pytest.raises(ContractError, match=advice):
        check_loss(loss)
