"""One patient's matrix through a loaded predictor, beside the bare forward pass; and what a rerun reads again."""

import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from tests.cohorts import MATRIX, connectomes, saved

import neurobraid
from benchmarks.measuring import measure
from neurobraid.data.views import View
from neurobraid.progress import quiet

with tempfile.TemporaryDirectory() as name, quiet():
    folder = Path(name)
    for regions in (100, 400):
        neurobraid.Study(connectomes(40, regions=regions), views=MATRIX, epochs=1).fit().save(folder / str(regions))
        predictor, patient = (
            neurobraid.load(folder / str(regions)),
            connectomes(1, 1, regions=regions)[["subject", "fc"]],
        )
        inputs = predictor.extract(patient)
        with torch.no_grad():
            whole, bare = measure(lambda: predictor.predict(patient), 30), measure(lambda: predictor(inputs), 30)  # noqa: B023
        np.testing.assert_allclose(whole.result.p_1, bare.result[:, 1], atol=1e-6)
        extra = 1000 * (whole.median - bare.median)
        print(f"| One patient's matrix, {regions} regions | {whole} | The forward pass: {bare} | {extra:.1f} ms more |")

    settings = {"views": MATRIX, "model": "linear", "folds": 3, "cache_dir": folder / "cache", "workers": 1}
    with patch.object(View, "read", autospec=True, side_effect=View.read) as read:
        counts = []
        for people, baselines in ((60, []), (61, []), (61, ["svm"])):
            neurobraid.Study(saved(connectomes(people), folder / "in"), **settings, baselines=baselines).run()
            counts.append(read.call_count - sum(counts))
    print(
        "| Scans read by a first run, with one more person, and with one more baseline | {}, {}, {} | | |".format(
            *counts
        )
    )
