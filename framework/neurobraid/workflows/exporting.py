"""Hands a study's fit on everyone to the bundle writer."""

import secrets
from pathlib import Path

from neurobraid.bundle.loading import ATLAS, Manifest, Predictor, salted
from neurobraid.bundle.writing import portable, requirements, without_paths, write_bundle
from neurobraid.files import atomic
from neurobraid.workflows.study import Study


def export_study(study: Study, predictor: Predictor, verdict: str, source: Path, target: Path) -> None:
    plan, config, recipe = study.plan, study.plan.config, study.recipes[0]
    views = {name: plan.views[name] for name in recipe.scored_on}
    salt, seen = (plan.start.manifest.salt, plan.start.manifest.seen) if plan.start else (secrets.token_hex(16), [])
    marks = (mark for reading in study.extraction.readings.values() for mark in reading.marks)
    with atomic(target) as draft:
        draft.mkdir()
        spaces = study.atlas_spaces
        manifest = Manifest(
            requires=requirements(recipe.plugin, views.values()),
            model={"name": recipe.plugin, **without_paths(recipe.model)},
            shapes=dict(recipe.task.views),
            main_view=config.main_view,
            views={name: portable(view, draft) for name, view in views.items()},
            classes=plan.classes,
            columns={"subject": config.subject, "label": config.label, "site": config.site},
            sites=study.site_names,
            harmonised=bool(config.harmonise),
            atlas=plan.atlas.save(draft / ATLAS, sorted(spaces)) if spaces else None,
            people=len(set(plan.cohort.subjects)),
            weights_digest="",
            salt=salt,
            seen=sorted({*seen, *(salted(salt, mark) for mark in marks)}),
        )
        write_bundle(draft, source, predictor, manifest, verdict)
