"""``neurobraid cohort`` on a BIDS tree of empty files, against PyBIDS's ``BIDSLayout`` and its queries, by CPU time.

Run ``python -m benchmarks.bench_cohort FILES`` for another size.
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
OURS = """
import sys, time
from neurobraid.cli import app
from neurobraid.host import installed
installed()
print(time.process_time())
app(["cohort", sys.argv[1], "-o", sys.argv[2]])
"""
PYBIDS = """
import json, sys, time
from bids import BIDSLayout
print(time.process_time())
found = BIDSLayout(sys.argv[1]).get(suffix=["T1w", "pet", "asl", "bold"], extension=".nii.gz", return_type="filename")
print(json.dumps(found))
"""
"""Each first prints the CPU time that its imports took."""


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


def run(program: str, *arguments: Path) -> tuple[float, float, str]:
    """A program's CPU seconds in all and after its imports, and the rest of its output."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([sys.executable, "-c", program, *arguments], check=True, capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    imports, _, output = done.stdout.partition("\n")
    return seconds, seconds - float(imports), output


def main(files: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        root, table = Path(name, "bids"), Path(name, "cohort.csv")
        write_tree(root, files)
        *ours, _ = run(OURS, root, table)
        *theirs, listed = run(PYBIDS, root)
        rows = list(csv.DictReader(table.read_text().splitlines()))
        found = {Path(row[column]).name for row in rows for column in SCANS if column}
        assert found == {Path(path).name for path in json.loads(listed)}
    for part, mine, peer in zip(("the whole process", "after imports"), ours, theirs, strict=True):
        title = f"`neurobraid cohort` on {files:,} files against PyBIDS, CPU time, {part}"
        print(f"| {title} | {mine:.1f} s | {peer:.1f} s | {peer / mine:.1f}x |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50_000)
