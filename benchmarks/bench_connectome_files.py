"""Reading ready-made connectomes, with all our checks, against MONAI's LoadImage and SciPy's loadmat."""

import tempfile
from pathlib import Path

import numpy as np
from monai.transforms import LoadImage
from scipy.io import loadmat, savemat

from benchmarks.measuring import compare
from neurobraid_plugins.modalities.matrix import Matrix

PEOPLE = 40


def main() -> None:
    random, read = np.random.default_rng(0), Matrix().transform()
    with tempfile.TemporaryDirectory() as folder:
        single, stack = Path(folder, "fc.npy"), Path(folder, "all.mat")
        np.save(single, np.corrcoef(random.normal(size=(400, 200))))
        load = LoadImage(reader="NumpyReader")
        compare(
            "An npy matrix, 400 regions, against MONAI's LoadImage",
            lambda: read(single).numpy(),
            lambda: load(single).numpy(),
            np.testing.assert_allclose,
            repeats=50,
        )

        matrices = [np.corrcoef(random.normal(size=(100, 200))) for _ in range(PEOPLE)]
        savemat(stack, {"fc": np.dstack(matrices)}, do_compression=True)

        def everyone() -> list[np.ndarray]:
            stack.touch()  # As if it were new, so that nothing is kept from the last pass.
            return [read(f"{stack}#{person + 1}").numpy() for person in range(PEOPLE)]

        compare(
            f"A MATLAB stack of {PEOPLE} people, against one loadmat for them all",
            everyone,
            lambda: np.moveaxis(loadmat(stack)["fc"], 2, 0).astype(np.float32),
            np.testing.assert_allclose,
        )


if __name__ == "__main__":
    main()
