"""A study's run from start to end: check, read, cross-validate, report, and fit the bundle."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from neurobraid.bundle.manifest import MANIFEST, Bundle
from neurobraid.bundle.writing import write_bundle
from neurobraid.data.cache import digest, view_key
from neurobraid.data.workers import Workers
from neurobraid.limits import FEWEST_AVERAGED
from neurobraid.progress import counted, say
from neurobraid.results.result import Result
from neurobraid.study import permutations, results
from neurobraid.study.bundling import bundle_of
from neurobraid.study.folder import RunFolder
from neurobraid.study.folds import FoldRunner
from neurobraid.tables import write_csv
from neurobraid.training import ranks, search

if TYPE_CHECKING:
    from neurobraid.study.study import Study

WORTH_PROCESSES_BYTES = 2**25
"""A smaller dataset's folds take less time than starting worker processes does."""
FOLD_MEMORY = 10
"""A fold needs about this many times its dataset's memory."""


def run(study: Study) -> Result | None:
    """See ``Study.run``. Under ``torchrun``, the first rank alone writes."""
    config = study.config
    folder = None if config.output_dir is None else RunFolder(config.output_dir.absolute(), config.overwrite)
    with ExitStack() as stack:
        stack.enter_context(ranks.joined(config.device))
        if config.tracking_uri is not None:
            from neurobraid.training.tracking import require_mlflow

            require_mlflow()
        writes = folder is not None and ranks.leading()
        if folder is not None:
            folder.check(config.science())
        scratch = Path(stack.enter_context(TemporaryDirectory()))
        study.check_table(scratch)
        stack.enter_context(config.pool.connected())
        with ranks.leader_first():
            if folder is not None:
                study.scratch = folder.scratch  # Workers on other machines can reach it.
            if folder is not None and writes:
                stack.enter_context(folder.locked())
            study.read_views()
            if folder is not None and writes and folder.is_free and any(one.failure for one in study.readings.values()):
                _write_qc(study, folder)
            study.prepare()
            finished = folder is not None and writes and folder.claim(_identity(study), _inputs(study))
        if folder is not None and ranks.agreed(finished):
            say(f"This very run has finished already. Its results are in {config.output_dir}.")
            return results.stored_result(study, folder.path) if study.splits else None
        return _fit_and_report(study, folder)


def _identity(study: Study) -> dict[str, Any]:
    cohort, estimators = study.cohort, study.estimators
    plugins = [plugin for each in estimators for plugin in (each.model, *(loss for _, loss in each.losses.values()))]
    contents = [(key, reading.content) for key, reading in sorted(study.readings.items())]
    software = version("neurobraid"), [each.describe() for each in estimators], [plugin.version for plugin in plugins]
    return {
        **study.config.science(),
        "the cohort": digest(
            cohort.subjects, cohort.visits, study.labels.tolist(), repr(study.outcome), study.sites, study.folds
        ),
        "the scans or features": digest(contents, [view_key(view) for view in study.views.values()]),
        "the starting weights": study.start and study.start.manifest.weights_digest,
        "the software": digest(software),
    }


def _inputs(study: Study) -> list[Path]:
    start = [study.start.root / MANIFEST] if study.start and study.start.root else []
    return start if study.cohort.table.in_memory else [study.cohort.table.path, *start]


def _write_qc(study: Study, folder: RunFolder) -> None:
    from neurobraid.report.qc import write_qc

    with folder.publishing() as draft:
        visits = results.visit_table(study) if hasattr(study, "labels") else None
        scans = results.scans_of(study.cohort, study.readings)
        write_qc(scans, draft / "qc.html", visits=visits, task=study.config.task, excluded=study.config.exclude)
        if getattr(study, "splits", None):
            write_csv(results.split_table(study), draft / "splits.csv")


def _introduce(study: Study) -> None:
    config, cohort, scored_on = study.config, study.cohort, study.rows[0].scored_on
    counts = study.outcome.headcount(study.labels)
    groups = "; ".join(f"{group}: {count}" for group, count in counts.items() if count < len(cohort))
    say(f"{len(set(cohort.subjects))} people, {len(cohort)} visits" + (f" ({groups})." if groups else "."))
    say(f"Models: {', '.join(row.name for row in study.rows)}.")
    if config.harmonise and (small := len(set(study.sites)) - len(study.site_names)):
        say(f"{small} sites have fewer than {FEWEST_AVERAGED} people, so they are not harmonised.")
    if unscored := results.unscored(study):
        who = list(dict.fromkeys(unscored))
        names = ", ".join(who if len(who) <= 10 else [*who[:10], "..."])
        say(f"{len(unscored)} visits lack {' and '.join(scored_on)}, so they are trained on but not scored: {names}.")


def _map(study: Study, work: Callable[..., Any], jobs: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
    """Run the jobs on the study's workers, or in this process where that is better."""
    config, size = study.config, study.dataset.size_bytes
    # Handlers may hold state that their owner reads, and no other process can import a class from a notebook.
    needs_this_process = bool(config.handlers) or "__main__." in str(config.science())
    on_cpu = study.estimators[0].torch_device.type == "cpu"
    worthwhile = size >= WORTH_PROCESSES_BYTES and on_cpu and not needs_this_process
    pool = config.pool if ranks.alone() else Workers(1)
    return pool.map(work, jobs, worthwhile=worthwhile, job_bytes=FOLD_MEMORY * size)


def _search(study: Study, runner: FoldRunner, splits: Sequence[Any]) -> tuple[list[search.Settings], pd.DataFrame]:
    """The settings that each split's own training rows choose, and every candidate's mean inner score."""
    if not study.tried:
        return [{} for _ in splits], pd.DataFrame()
    own, dataset = study.estimators[0], study.dataset
    jobs = [
        (study.tried, split, inner)
        for split in splits
        for inner in search.inner_splits(own, dataset[split.fitted], split.seed)
    ]
    found = counted(_map(study, runner.try_settings, jobs), len(jobs), "Searching")
    scores = np.array(list(found)).reshape(len(splits), search.INNER_FOLDS, -1)
    chosen = [search.best(study.tried, each.tolist()) for each in scores]
    rows = [
        {"repeat": split.repeat, "fold": split.name, **settings, "score": score, "chosen": settings is best}
        for split, best, inner in zip(splits, chosen, scores, strict=True)
        for settings, score in zip(study.tried, pd.DataFrame(inner).mean(), strict=True)
    ]
    return chosen, pd.DataFrame(rows)


def _runner(study: Study, folder: RunFolder | None) -> FoldRunner:
    return FoldRunner(study.dataset, study.estimators, study.config.model_copy(update={"cohort": None}), folder)


def fit_bundle(study: Study) -> Bundle:
    """Fit a prepared study on everyone, in memory."""
    runner = _runner(study, None)
    (chosen,), _ = _search(study, runner, [study.everyone])
    return bundle_of(study, runner.run(study.everyone, chosen), None)  # type: ignore[arg-type]


def _permute(study: Study, runner: FoldRunner) -> np.ndarray | None:
    """The mean score over the first repeat's folds: with the true labels, and then under each shuffle."""
    config, own = study.config, study.estimators[0]
    if not config.permutations:
        return None
    scorable = study.dataset.having(study.rows[0].scored_on).numpy()
    splits = [split for split in study.splits if split.repeat == 0 and scorable[split.test].any()]
    orders = permutations.study_shuffles(study.dataset, own, study.sites, splits, config.permutations, config.seed)
    return pd.DataFrame(_map(study, runner.permute, [(split, orders) for split in splits])).mean().to_numpy()


def _fit_and_report(study: Study, folder: RunFolder | None) -> Result | None:
    _introduce(study)
    writing = folder if ranks.leading() else None
    if writing is not None:
        _write_qc(study, writing)
    if study.config.tracking_uri is not None and ranks.leading():
        from neurobraid.training.tracking import create_experiment

        create_experiment(study.config.tracking_uri, study.config.experiment_name)
    runner, result = _runner(study, folder), None
    splits = [*study.splits, study.everyone] if folder is not None else study.splits
    chosen, searched = _search(study, runner, splits)
    permuted = _permute(study, runner)
    outputs = counted(_map(study, runner.run, list(zip(splits, chosen, strict=True))), len(splits), "Folds")
    if study.splits:
        result = results.result_of(study, list(islice(outputs, len(study.splits))), permuted)
    if writing is not None and result is not None:
        _write_result(result, searched, writing)
    fitted = list(outputs)
    if writing is not None:
        with writing.publishing() as draft:
            write_bundle(bundle_of(study, fitted[0], result), draft / "bundle", study.source)
        writing.finish()
    if result is not None:
        for line in (*result.metrics["cautions"], result.metrics["verdict"]):
            say(line)
    if (output_dir := study.config.output_dir) is not None:
        if result is not None:
            say(f"Report: {output_dir / 'report.html'}")
        say(f"Bundle: {output_dir / 'bundle'}")
    return result


def _write_result(result: Result, searched: pd.DataFrame, folder: RunFolder) -> None:
    from neurobraid.report.study import write_report

    with folder.publishing() as draft:
        write_csv(result.predictions, draft / "predictions.csv")
        (draft / "metrics.json").write_text(json.dumps(result.metrics, indent=1, allow_nan=False), encoding="utf-8")
        if len(searched):
            write_csv(searched, draft / "search.csv")
    with folder.publishing() as draft:
        write_report(result, draft)
