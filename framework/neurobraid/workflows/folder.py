"""A run's output folder. It belongs to one config and cohort, and to one running process."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from neurobraid.errors import InputError
from neurobraid.files import PARTIAL, remove, write_text
from neurobraid.progress import say

STATE = "run.json"
CLEARING = {"clearing": True}
"""The state while an earlier run's files are being deleted."""
OUTPUTS = (
    "predictions.csv",
    "metrics.json",
    "splits.csv",
    "report.html",
    "qc.html",
    "figures",
    "explanations",
    "tensorboard",
    "bundle",
)


@dataclass(frozen=True)
class RunFolder:
    path: Path
    overwrite: bool

    @property
    def work(self) -> Path:
        """Finished folds, kept until the run ends."""
        return self.path / ".work"

    @property
    def scratch(self) -> Path:
        return self.work / "scratch"

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(
                f'another run is writing to {self.path}. Wait for it, or give another "output_dir".'
            ) from None
        with lock:
            for leftover in (self.scratch, *self.path.glob(f"{PARTIAL}*"), *self.path.glob(f"*/{PARTIAL}*")):
                remove(leftover)
            try:
                yield
            finally:
                remove(self.scratch)
                if self.work.is_dir() and not any(self.work.iterdir()):
                    self.work.rmdir()

    def _state(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self.path / STATE).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return {}

    @property
    def is_free(self) -> bool:
        """Whether there is nothing to lose here: no run has got as far as finishing a fold."""
        state = self._state()
        if state == CLEARING:
            return True
        early = ("qc.html", "splits.csv", "tensorboard") if "identity" in state else ("qc.html",)
        found = any((self.path / name).exists() for name in OUTPUTS if name not in early)
        return not found and not any(self.work.glob("*.pt")) and state.keys() <= {"identity"}

    def check(self, identity: Mapping[str, Any]) -> None:
        """Refuse a folder that holds another run, judging by these keys alone."""
        old = self._state().get("identity", {})
        changed = [key for key, value in identity.items() if old.get(key, ...) != value]
        if changed and not self.is_free and not self.overwrite:
            what = f"a run that differs in {', '.join(changed[:6])}" if old else "results that this run did not make"
            raise InputError(
                f'{self.path} holds {what}. Give another "output_dir", or add --overwrite true to replace them.'
            )

    def claim(self, identity: Mapping[str, Any], inputs: Sequence[Path] = ()) -> bool:
        """Start or continue the run with this identity. Returns whether it has finished already.

        ``inputs`` are the user's files, which are never deleted.
        """
        self.check(identity)
        state = self._state()
        if state.get("identity") == identity:
            intact = all((self.path / name).exists() for name in state.get("outputs", ()))
            if not state.get("outputs"):
                say(f"Continuing the run in {self.path}.")
                return False
            if intact and not self.overwrite:
                return True
        old = [self.path / name for name in OUTPUTS]
        if clash := [path for path in inputs if any(path.resolve().is_relative_to(out.resolve()) for out in old)]:
            raise InputError(f'the results would replace {clash[0]}, which this run reads. Give another "output_dir".')
        write_text(self.path / STATE, json.dumps(CLEARING))
        for path in (*old, *(path for path in self.work.glob("*") if path != self.scratch)):
            remove(path)
        write_text(self.path / STATE, json.dumps({"identity": identity}, indent=1))
        return False

    def finish(self) -> None:
        outputs = [name for name in OUTPUTS if (self.path / name).exists()]
        write_text(self.path / STATE, json.dumps({**self._state(), "outputs": outputs}, indent=1))
        remove(self.work)
