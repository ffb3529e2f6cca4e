"""A trained bundle's model card."""

import re
from collections.abc import Iterator

from neurobraid.bundle.manifest import Manifest
from neurobraid.data.views import CONFOUNDS, COVARIATES, PRESERVED

CARD = """# Model card

{summary} It is for research, not for clinical use.

## Score new patients

It needs {needs}. Write a table with a column {subject} and the columns below.

```sh
neurobraid predict BUNDLE new.csv -o runs/new
python -m monai.bundle run --config_file BUNDLE/configs/inference.json --cohort new.csv --output_dir runs/new
```

| View | Read as | Columns | Shape |
| --- | --- | --- | --- |
{views}

## What it gives

{outputs}

## Performance

{performance}

## What it holds

Weights, averages and rounded ranges of the training people, and hashes by which it knows their scans and rows again. It
holds no subject id, path or patient's own row. A MONAI config is code: run only bundles that you trust."""
OUTPUTS = {
    "classification": "`predicted` is the class, and each `p_` column is a class's probability.",
    "regression": "`predicted` is the number, and `low` and `high` bound its 90% interval.",
    "survival": "`predicted` is the log of the hazard, relative to an average training person. `survival.csv` holds "
    "each patient's survival curve, in the unit of the training times.",
}


def model_card(manifest: Manifest) -> str:
    """``docs/README.md``, in Markdown."""
    return CARD.format(
        summary=_plain(_summary(manifest)),
        needs=_plain(", ".join(sorted({f"{need.distribution} {need.release}" for need in manifest.requires}))),
        subject=_plain(manifest.columns["subject"]),
        views="\n".join(_view_rows(manifest)),
        outputs=" ".join(_outputs(manifest)),
        performance="\n\n".join(_performance(manifest)),
    )


def _plain(text: object) -> str:
    """Markdown that shows the text as it is."""
    return re.sub(r"([\\`*_\[\]<>$|&#])", r"\\\1", " ".join(str(text).split()))


def _summary(manifest: Manifest) -> str:
    recipe = f"the {manifest.model['name']} recipe"
    if manifest.classes:
        aim = f"tells apart {', '.join(manifest.classes)}"
    else:
        aim = f"predicts {' and '.join(filter(None, map(manifest.columns.get, ('label', 'event'))))} ({manifest.task})"
    if manifest.predicts_with:
        return (
            f"This model {aim} with {manifest.predicts_with}. It was fitted on {manifest.people} people, by {recipe}."
        )
    return f"This model {aim}, and was fitted on {manifest.people} people by {recipe}."


def _view_rows(manifest: Manifest) -> Iterator[str]:
    for name, spec in manifest.views.items():
        if name != COVARIATES:
            builder = [spec["connectome"]["name"]] if spec["connectome"] else []
            traits = [f"{trait} {value}" for trait, value in manifest.traits.get(name, {}).items()]
            size = " x ".join(map(str, manifest.shapes[name].size)) if name in manifest.shapes else ""
            columns = [*spec["columns"], *filter(None, [spec.get("anatomy")])]
            cells = (name, ", ".join([spec["modality"], *builder, *traits]), ", ".join(columns), size)
            yield f"| {' | '.join(map(_plain, cells))} |"


def _outputs(manifest: Manifest) -> Iterator[str]:
    def columns(view: str) -> str:
        return _plain(", ".join(manifest.views[view]["columns"]))

    yield OUTPUTS[manifest.task]
    for measure, wanted in (manifest.outcome.get("operating_point") or {}).items():
        yield f"The threshold aims at a {measure} of {wanted:g}."
    if manifest.outcome.get("correct_gap"):
        yield "Where the true value is given, `gap` is predicted less true, without its trend over the true value."
    if manifest.adjustment.sites:
        kept = f", which keeps the effect of {columns(PRESERVED)}" if manifest.adjustment.preserve else ""
        yield f"The training sites were harmonised by ComBat{kept}."
    if manifest.adjustment.confounds:
        yield f"The effect of {columns(CONFOUNDS)} is removed from every view first, so each patient needs a value."


def _performance(manifest: Manifest) -> Iterator[str]:
    if manifest.internal is None:
        yield "No cross-validation is recorded for it."
    else:
        yield _plain(manifest.internal["verdict"])
        if manifest.internal["cautions"]:
            yield "Cautions:"
            yield "\n".join(f"- {_plain(caution)}" for caution in manifest.internal["cautions"])
        yield "These figures come from models fitted by the same recipe on parts of the cohort."
    if manifest.adapted_on:
        yield f"It was then adapted to one new site, on {manifest.adapted_on} people. Use it for that site alone."
    yield from map(_plain, manifest.corrections)
    yield "It may do worse on other scanners or people. To find out, score a table that has labels."
