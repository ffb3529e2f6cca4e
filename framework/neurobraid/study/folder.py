"""A run's output folder. It belongs to one config and cohort, and to one running process.

``run.json`` lists every file that a run has put there, and no other file is ever removed or written over.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from neurobraid.errors import InputError
from neurobraid.files import PARTIAL, remove, write_text
from neurobraid.progress import say

STATE = "run.json"
EARLY = ("qc.html", "splits.csv")
"""These are written before the first fold, and are no result."""
RESULTS = ("predictions.csv", "metrics.json", "report.html", "bundle/models/manifest.json")
CURVES = (
    "events.out.tfevents.*.neurobraid",
    "projector_config.pbtxt",
    "*/embeddings/tensors.tsv",
    "*/embeddings/metadata.tsv",
)
"""What a fold writes into its TensorBoard run while it trains."""


def remove_files(files: Iterable[Path], below: Path) -> None:
    """Remove the files, and each folder below ``below`` that this leaves empty."""
    for file in list(files):
        if file.is_file() and file.resolve().is_relative_to(below.resolve()):
            file.unlink()
            with suppress(OSError):
                for parent in file.relative_to(below).parents[:-1]:
                    (below / parent).rmdir()


@dataclass(frozen=True)
class RunFolder:
    """An output folder, and whether another run's results in it may be replaced."""

    path: Path
    overwrite: bool

    @property
    def work(self) -> Path:
        """Finished folds, kept until the run ends."""
        return self.path / ".work"

    @property
    def scratch(self) -> Path:
        return self.work / "neurobraid-scratch"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes out. Raises InputError if one is in, or if the path is no folder."""
        for file in filter(Path.is_file, (self.path, *self.path.parents)):
            raise InputError(f'{file} is a file, but "output_dir" must be a folder. Give another.')
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(
                f'another run is writing to {self.path}. Wait for it, or give another "output_dir".'
            ) from None
        with lock:
            for leftover in (self.scratch, *self.path.glob(f"{PARTIAL}*-{STATE}"), *self.work.glob(f"{PARTIAL}*")):
                remove(leftover)
            try:
                yield
            finally:
                remove(self.scratch)
                with suppress(OSError):
                    self.work.rmdir()

    def _state(self) -> dict[str, Any]:
        if not (self.path / STATE).exists():
            return {}
        with suppress(ValueError):
            state = json.loads((self.path / STATE).read_bytes())
            if isinstance(state, dict) and state.keys() & {"identity", "files", "clearing"}:
                return state
        raise InputError(f'{self.path / STATE} is not the record of a run. Move it, or give another "output_dir".')

    def _record(self, **state: Any) -> None:
        write_text(self.path / STATE, json.dumps(self._state() | state, indent=1))

    def _folds(self) -> list[Path]:
        return [file for suffix in (".pt", ".digest") for file in self.work.glob("[0-9a-f]" * 32 + suffix)]

    @property
    def is_free(self) -> bool:
        """Whether there is nothing to lose here: no run has got as far as finishing a fold."""
        state = self._state()
        if state.get("clearing"):
            return True
        return not (state.get("outputs") or self._folds() or any((self.path / name).exists() for name in RESULTS))

    def check(self, identity: Mapping[str, Any]) -> None:
        """Refuse a folder that holds another run, judging by these keys alone."""
        old = self._state().get("identity") or {}
        changed = [key for key, value in identity.items() if old.get(key, ...) != value]
        if changed and not self.is_free and not self.overwrite:
            what = f"a run that differs in {', '.join(changed[:6])}" if old else "results that this run did not make"
            raise InputError(
                f'{self.path} holds {what}. Give another "output_dir", or add --overwrite true to replace them.'
            )

    def claim(self, identity: Mapping[str, Any], inputs: Iterable[Path] = ()) -> bool:
        """Start or continue the run with this identity. Returns whether it has finished already.

        Raises:
            InputError: If the folder holds another run, or one of the ``inputs`` would be replaced.
        """
        self.check(identity)
        state = self._state()
        if state.get("identity") == identity:
            if not state.get("outputs"):
                say(f"Continuing the run in {self.path}.")
                return False
            if all((self.path / name).exists() for name in state["files"]) and not self.overwrite:
                return True
        # Format 1 recorded the folder's top level alone. Files further down give way only to one of the same name.
        own = [self.path / name for name in state.get("files", state.get("outputs", []))]
        targets = {path.resolve() for path in (*own, *(self.path / name for name in (*EARLY, *RESULTS)))}
        for path in (path for path in inputs if path.resolve() in targets):
            raise InputError(f'the results would replace {path}, which this run reads. Give another "output_dir".')
        folders = [path.name for path in own if path.is_dir()]
        self._record(identity=None, clearing=True)
        if state:
            self.remove_curves("*")
        remove_files([*own, *self._folds()], self.path)
        write_text(self.path / STATE, json.dumps({"identity": identity, "files": [], "folders": folders}, indent=1))
        return False

    def remove_curves(self, run: str) -> None:
        """Remove what was written into a TensorBoard run, or into all that match a pattern."""
        for events in list(self.path.glob(f"tensorboard/{run}/{CURVES[0]}")):
            remove_files((file for pattern in reversed(CURVES) for file in events.parent.glob(pattern)), self.path)

    @contextmanager
    def publishing(self) -> Iterator[Path]:
        """Yield an empty folder. Its files then move to the same places here, each whole, and become the run's own."""
        draft = self.scratch / "draft"
        remove(draft)
        draft.mkdir(parents=True)
        yield draft
        names = sorted(file.relative_to(draft).as_posix() for file in draft.rglob("*") if file.is_file())
        state = self._state()
        own = set(state.get("files", []))
        for name in names:
            for file in filter(Path.is_file, (self.path / folder for folder in Path(name).parents)):
                self._move_aside(file)
            if name not in own and name.split("/")[0] not in state.get("folders", []):
                self._move_aside(self.path / name)
        self._record(files=sorted(own.union(names)))
        for name in names:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).replace(self.path / name)

    @staticmethod
    def _move_aside(path: Path) -> None:
        if path.exists():
            names = (path.with_stem(f"{path.stem}.kept{number}") for number in count(1))
            kept = path.rename(next(name for name in names if not name.exists()))
            say(f"{path} was not written by a run, so it is kept as {kept.name}.")

    def finish(self) -> None:
        """Record that the run is whole, and drop its saved folds."""
        self._record(outputs=sorted({name.split("/")[0] for name in self._state()["files"]}), folders=[])
        remove_files(self._folds(), self.path)
