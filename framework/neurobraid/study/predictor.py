"""A trained bundle in Python: what ``neurobraid.load`` returns, and a bundle's ``network_def``."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import torch
from monai.data import MetaTensor
from torch import Tensor, nn

from neurobraid.bundle.configs import SITE, SOLE_INPUT, input_sizes
from neurobraid.bundle.manifest import Bundle
from neurobraid.bundle.writing import write_bundle
from neurobraid.cohort.table import TableSource
from neurobraid.data.dataset import view_of
from neurobraid.errors import InputError, located
from neurobraid.files import atomic
from neurobraid.progress import say
from neurobraid.study.adaptation import adapted
from neurobraid.study.config import ScoringConfig
from neurobraid.study.folder import RunFolder
from neurobraid.study.new_visits import NewVisits

USE_PREDICT = "Score a table with predict(table), or take the inputs from extract(table)."


class Predictor(nn.Module):
    """Scores new visits. A visit's score does not depend on who else is in the table.

    Each method that takes a ``table`` takes a path or a DataFrame, with the columns that the bundle was trained on.
    Its ``settings`` are the scoring keys, such as ``exclude``, ``device`` or ``subject``. Bad input raises InputError.
    """

    def __init__(self, bundle: Bundle) -> None:
        super().__init__()
        self.bundle, parts = bundle, bundle.estimator.parts
        self.preprocessing, self.network, self.calibration = parts.preprocessing, parts.network, parts.calibration
        self.eval()

    def __repr__(self) -> str:
        manifest = self.bundle.manifest
        views = ", ".join(self.bundle.scored_on)
        return f"Predictor({manifest.model['name']}, {manifest.task} from {views}, fitted on {manifest.people} people)"

    @contextmanager
    def _reading(self, table: TableSource, settings: Mapping[str, Any]) -> Iterator[tuple[NewVisits, RunFolder | None]]:
        cohort = pd.DataFrame([table]) if isinstance(table, pd.Series) else table  # One row, as from ``iloc[0]``.
        config = ScoringConfig.configure({**settings, "cohort": cohort})
        for sentence in self.bundle.manifest.corrections:
            say(sentence)
        self.preprocessing.cpu()  # MONAI's loader moves the whole module to a GPU.
        self.calibration.cpu()
        with located(), ExitStack() as stack:
            stack.enter_context(config.pool.connected())
            folder = RunFolder(config.output_dir.absolute(), config.overwrite) if config.output_dir else None
            if folder:
                stack.enter_context(folder.locked())
            scratch = folder.scratch if folder else Path(stack.enter_context(TemporaryDirectory()))
            yield NewVisits(self.bundle, config, scratch), folder

    def predict(self, table: TableSource, output_dir: str | Path | None = None, **settings: Any) -> pd.DataFrame:
        """Score each visit of the table.

        Args:
            table: It needs the subject's column and those of the scored views. With labels, it is a validation.
            output_dir: Where to write ``predictions.csv`` and the scoring page. By default no file is written.
            settings: Other scoring keys.

        Returns:
            ``predictions.csv``: one row for each visit, in the table's order and numbered from 0. Ids and classes are
            text.

        Raises:
            InputError: With one line for each fault in the table and the scans.
        """
        with self._reading(table, {"output_dir": output_dir, **settings}) as (new, folder):
            if folder:
                from neurobraid.study.scoring import write_scores

                write_scores(new, folder)
            return new.predictions

    def survival_curves(self, table: TableSource, **settings: Any) -> pd.DataFrame:
        """One row for each visit and time: ``subject, [visit,] time, survival``."""
        from neurobraid.study.scoring import survival_table

        if self.calibration.baseline_hazard() is None:
            raise InputError(f"the bundle's task is {self.bundle.manifest.task}, so it gives no curves. Use predict.")
        with self._reading(table, settings) as (new, _):
            return survival_table(new)

    def adapt(self, table: TableSource, **settings: Any) -> "Predictor":
        """A new predictor for the one site whose people are in the table. With labels, it is recalibrated too."""
        with self._reading(table, settings) as (new, _):
            return Predictor(adapted(new))

    def save(self, folder: str | Path) -> None:
        """Write it as a MONAI bundle, into a new or empty folder."""
        folder = Path(folder).expanduser()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} is there already, and is not an empty folder. Give a new one.")
        with atomic(folder.absolute()) as draft:
            write_bundle(self.bundle, draft, self.bundle.root)

    def extract(self, table: TableSource, **settings: Any) -> dict[str, Tensor]:
        """The inputs of ``forward`` for the table's visits. A view that a visit lacks is NaN."""
        with self._reading(table, settings) as (new, _):
            dataset, rows = new.dataset, torch.arange(len(new.dataset))
            inputs = {SITE: dataset.sites[:, None].float()}
            for key, values in dataset.inputs.items():
                inputs[key] = values[rows].index_put((~dataset.present[key],), torch.tensor(torch.nan))
            return {key: inputs[key] for key in input_sizes(self.bundle)}

    def forward(self, inputs: Mapping[str, Tensor] | Tensor) -> Tensor:
        """Probabilities (B, classes), or the number or the risk (B, 1), exactly as ``predict`` gives them.

        Args:
            inputs: (B, ...) for each name in the bundle's ``metadata.json``. A view that is left out, or is all NaN,
                counts as missing. One bare tensor stands for the only view, as MONAI's checks of shape give it.
        """
        given, device = self._named(inputs), next(self.calibration.buffers()).device
        sizes = input_sizes(self.bundle)
        count = len(next(iter(given.values())))
        values = {key: torch.full((count, *size), torch.nan, device=device) for key, (_, size) in sizes.items()}
        for key, tensor in given.items():
            if tensor.numel() != values[key].numel():
                raise InputError(
                    f'"{key}" has shape {tuple(tensor.shape)}, but should have {tuple(values[key].shape)}.'
                )
            values[key] = tensor.as_subclass(Tensor).to(device, torch.float32).reshape(values[key].shape)
        sites = values.get(SITE, torch.full((count, 1), -1, device=device)).nan_to_num(-1).long()[:, 0]
        prepared, present = {}, {}
        for key, steps in self.preprocessing.steps.items():
            present[key] = ~values[view_of(key)].flatten(1).isnan().all(1)
            source = values[steps.source(values)]
            prepared[key] = torch.zeros_like(source)
            has = present[key] & ~source.flatten(1).isnan().all(1)
            if has.any():
                nuisances = {name: tensor[has] for name, tensor in values.items()}
                prepared[key] = prepared[key].index_put((has,), steps(source[has], sites[has], nuisances).float())
        return self.calibration(self.network.to(device)(prepared, present)["logits"])

    def _named(self, inputs: Mapping[str, Tensor] | Tensor) -> dict[str, Tensor]:
        """The inputs by their own names, after checking that nothing is lacking which would change the answer."""
        scored_on, sizes = self.bundle.scored_on, input_sizes(self.bundle)
        given = {SOLE_INPUT: inputs} if isinstance(inputs, Tensor) else dict(inputs)
        if SOLE_INPUT in given and SOLE_INPUT not in scored_on and len(scored_on) == 1:
            given[scored_on[0]] = given.pop(SOLE_INPUT)
        if given.keys() - sizes.keys() or not given.keys() & set(scored_on):
            raise InputError(f"the inputs are {', '.join(given)}, but the bundle takes {', '.join(sizes)}.")
        for name, tensor in list(given.items()):
            meta = tensor.meta if isinstance(tensor, MetaTensor) and name in scored_on else {}
            view = self.bundle.views.get(name)
            if view and meta.get("connectome", view.connectome_name) != view.connectome_name:
                raise InputError(
                    f'"{name}" was built with {meta["connectome"]}, but the bundle uses {view.connectome_name}. '
                    + USE_PREDICT
                )
            # One scan from ``neurobraid.extract`` carries its forms along.
            forms = meta.get("forms", {}) if len(tensor) == 1 else {}
            for key, form in forms.items():
                own_key = f"{name}:{key.partition(':')[2]}"
                if own_key in sizes:
                    given.setdefault(own_key, form[None])
        lacking = [
            key for key in sizes if key not in given and (view_of(key) in given or view_of(key) not in scored_on)
        ]
        if lacking:
            fault = f"the bundle also needs {', '.join(lacking)}, without which its answer differs. {USE_PREDICT}"
            if not isinstance(inputs, Tensor):
                raise InputError(fault)
            warnings.warn(fault, stacklevel=2)
        return given
