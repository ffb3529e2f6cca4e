"""200 permutations of the closed-form members on one split of ABIDE, against one fit and test of them."""

import time

import neurobraid
from benchmarks.cohorts import public_data

STUDY = {
    "positive": "autism",
    "site": "site",
    "split": [7, 1, 2],
    "views": {"bold": {"modality": "bold"}},
    "model": {"name": "mx_arm", "use_network": False, "refitting": False},
    "baselines": [],
    "workers": 1,
}


def seconds(**settings: object) -> float:
    """Of processor time."""
    start = time.process_time()
    neurobraid.Study(public_data() / "abide/cohort.csv", **STUDY, **settings).run()
    return time.process_time() - start


if __name__ == "__main__":
    seconds()  # Fills the cache.
    once = seconds()
    permutations = seconds(permutations=200) - once
    print(
        f"| 200 permutations, ABIDE | {permutations:.0f} s | One fit: {once:.1f} s | {permutations / once:.1f} fits |"
    )
