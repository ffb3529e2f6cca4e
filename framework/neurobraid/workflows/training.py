"""A training run from start to end: check, read, cross-validate, report, and fit the bundle."""

from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

from neurobraid.data.cache import digest, view_key
from neurobraid.data.workers import Workers
from neurobraid.limits import FEWEST_AVERAGED
from neurobraid.progress import say
from neurobraid.report.qc import write_qc
from neurobraid.tables import is_gap, write_csv
from neurobraid.training import ranks
from neurobraid.workflows.config import TrainConfig
from neurobraid.workflows.exporting import export_study
from neurobraid.workflows.folder import RunFolder
from neurobraid.workflows.folds import Materials, fit_everyone, run_split
from neurobraid.workflows.predictions import split_table
from neurobraid.workflows.reporting import report_study
from neurobraid.workflows.study import Study, make_study, plan_study, read_scans, scans_of


def run_study(config: TrainConfig, source: Path) -> None:
    """``source`` is the folder of the bundle that is running. Under ``torchrun``, the first rank alone writes."""
    folder = RunFolder(config.output_dir.absolute(), config.overwrite)
    with ExitStack() as stack:
        stack.enter_context(ranks.joined(config.device))
        folder.check(config.science())
        plan = plan_study(config)
        stack.enter_context(config.pool.connected())
        with ranks.leader_first():
            if ranks.leading():
                stack.enter_context(folder.locked())
            extraction = read_scans(plan, folder.scratch)
            scans = scans_of(plan.cohort, extraction)
            if ranks.leading() and folder.is_free and any(scan.failure for scan in scans):
                write_qc(scans, folder.path / "qc.html")
            study = make_study(plan, extraction)
            inputs = [path for path in (config.cohort, config.init_from, source) if path]
            finished = ranks.leading() and folder.claim(_identity(study), inputs)
        if ranks.agreed(finished):
            say(f"This very run has finished already. Its results are in {config.output_dir}.")
            return
        _fit_and_report(study, folder, source)


def _identity(study: Study) -> dict[str, Any]:
    plan = study.plan
    plugins = [plugin for r in study.recipes for plugin in (r.model, *(loss for _, loss in r.losses.values()))]
    return {
        **plan.config.science(),
        "the cohort": digest(plan.cohort.subjects, plan.cohort.visits, plan.labels, plan.sites, plan.folds),
        "the scans or features": digest(study.extraction.digest, [view_key(view) for view in plan.views.values()]),
        "the starting weights": plan.start and plan.start.manifest.weights_digest,
        "the software": digest(
            version("neurobraid"), [r.describe() for r in study.recipes], [p.version for p in plugins]
        ),
    }


def _fit_and_report(study: Study, folder: RunFolder, source: Path) -> None:
    plan, config, (*splits, everyone) = study.plan, study.plan.config, study.splits
    unscored = [plan.cohort.subjects[row] for row in (~study.visits.having(study.recipes[0].scored_on)).nonzero()]
    classes = ", ".join(f'{plan.labels.count(name)} "{name}"' for name in plan.classes)
    say(f"{len(set(plan.cohort.subjects))} people, {len(plan.cohort)} visits: {classes}. Models: "
        f"{', '.join(row.name for row in study.rows)}.")  # fmt: skip
    for name in filter(is_gap, plan.classes):
        say(f'The label "{name}" counts as a class. If it means unknown, list those subjects under "exclude".')
    if config.harmonise and (small := len(set(plan.sites)) - len(study.site_names)):
        say(f"{small} sites have fewer than {FEWEST_AVERAGED} people, so they are not harmonised.")
    if who := list(dict.fromkeys(unscored)):
        say(f"{len(unscored)} visits lack {' and '.join(study.recipes[0].scored_on)}, so they are trained on but not "
            f"scored: {', '.join(who[:10])}{', ...' * (len(who) > 10)}.")  # fmt: skip
    if ranks.leading():
        write_qc(scans_of(plan.cohort, study.extraction), folder.path / "qc.html")
        if splits:
            write_csv(split_table(plan.cohort, splits), folder.path / "splits.csv")
    materials = Materials(
        study.visits,
        plan.views,
        study.recipes,
        plan.classes,
        len(study.site_names),
        {key: study.settings[key] for key in ("model", "losses", "epochs", "seed")},
        config.torch_device,
        config.uses_bfloat16,
        folder,
    )
    pool = config.pool if ranks.alone() else Workers(1)
    scores = list(pool.map(run_split, [(materials, split) for split in splits], automatic=False))
    verdict = (
        report_study(study, scores, unscored, folder.path)
        if splits and ranks.leading()
        else "It was not cross-validated."
    )
    say("Fitting the bundle on everyone.")
    predictor = fit_everyone(materials, everyone)
    if ranks.leading():
        export_study(study, predictor, verdict, source, folder.path / "bundle")
        folder.finish()
    say(
        f"{verdict}\nReport: {config.output_dir / 'report.html'}\n" * bool(splits)
        + f"Bundle: {config.output_dir / 'bundle'}"
    )
