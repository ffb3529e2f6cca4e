"""``neurobraid cohort`` on a BIDS tree of empty files, against PyBIDS's ``BIDSLayout`` and its queries, by CPU time.

Each is a whole process, with its imports. Run ``python -m benchmarks.bench_cohort FILES`` for another size.
"""

import csv
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

SCANS = {
    "t1": "anat/{}_T1w",
    "pet": "pet/{}_trc-FDG_pet",
    "asl": "perf/{}_asl",
    "bold": "func/{}_task-rest_bold",
    "": "dwi/{}_dwi",
}
"""The scans of one session, by the column that they belong in. Each has a sidecar."""
PYBIDS = """
import json, sys
from bids import BIDSLayout
layout = BIDSLayout(sys.argv[1])
found = layout.get(suffix=["T1w", "pet", "asl", "bold"], extension=".nii.gz", return_type="filename")
print(json.dumps(found))
"""


def write_tree(root: Path, files: int) -> None:
    people = [f"sub-{number:05}" for number in range(files // (4 * len(SCANS)))]
    for person in people:
        for session in "ses-1", "ses-2":
            for name in SCANS.values():
                stem = root / person / session / name.format(f"{person}_{session}")
                stem.parent.mkdir(parents=True)
                stem.with_suffix(".nii.gz").touch()
                stem.with_suffix(".json").write_text("{}")
    (root / "dataset_description.json").write_text('{"Name": "Simulated", "BIDSVersion": "1.9.0"}')
    rows = (f"{person}\t{number % 2}\n" for number, person in enumerate(people))
    (root / "participants.tsv").write_text("participant_id\tlabel\n" + "".join(rows))


def run(*command: str | Path) -> tuple[float, str]:
    """A command's CPU seconds, and its output."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, output


def main(files: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        root, table = Path(name, "bids"), Path(name, "cohort.csv")
        write_tree(root, files)
        ours, _ = run(sys.executable, "-c", "from neurobraid.cli import main; main()", "cohort", root, "-o", table)
        theirs, listed = run(sys.executable, "-c", PYBIDS, root)
        rows = list(csv.DictReader(table.read_text().splitlines()))
        found = {Path(row[column]).name for row in rows for column in SCANS if column}
        assert found == {Path(path).name for path in json.loads(listed)}
    title = f"`neurobraid cohort` on {files:,} files, against PyBIDS (CPU time)"
    print(f"| {title} | {ours:.1f} s | {theirs:.1f} s | {theirs / ours:.1f}x |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50_000)
