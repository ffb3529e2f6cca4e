"""What the model relied on: regions, edges and features ranked by their effect, and how stable that is over folds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import nibabel as nib
import numpy as np
import pandas as pd
from markupsafe import Markup

from neurobraid.contracts import Kind
from neurobraid.report import anatomy, cells, maps, pages
from neurobraid.report.cells import Cell
from neurobraid.report.gallery import Gallery
from neurobraid.report.panels import inside_the_model
from neurobraid.report.rankings import SHOWN, Ranking, fold_maps, rankings, score_words
from neurobraid.tables import write_csv

if TYPE_CHECKING:
    from neurobraid.results.result import Result


def explanations(gallery: Gallery, result: Result) -> Iterator[Markup]:
    """The section's blocks. It also writes the folder ``explanations``."""
    name = result.metrics["model"]
    words = score_words(result.task, result.classes, result.settings.get("label", "label"))
    views = [view for view in result.views if any(view in insight.effects for insight in result.insights)]
    ranked = {view: list(rankings(result, view)) for view in views}
    if not views:
        yield pages.note(f"{name} gave no explanation of its inputs.", look="")
    else:
        yield pages.note(
            f"An input's effect is the mean size of its contribution to the {words['score']}, in people who were held "
            f"out. It covers every part of {name}. It shows what the model relied on, which need not be a cause. "
            "A direction is given only where every fold agrees on it.",
            look="",
        )
        if result.metrics["outcome"] in ("chance", "undecided"):
            yield pages.note("The model was not shown to beat chance, so what follows may be noise.", "flag")
    files = list(_write_rankings(gallery, [one for some in ranked.values() for one in some]))
    if files:
        yield pages.part("files", "The full rankings:", files)
    for view in views:
        yield pages.heading(f"View: {view}")
        if fold_maps(result, view) is None:
            yield pages.note("The model's scores did not depend on this view.", look="")
            continue
        yield from maps.view_figures(gallery, result, view, ranked[view], words)
        yield from (_top(gallery, result, ranking, words) for ranking in ranked[view])
        yield from _effect_map(gallery, result, view, ranked[view])
    yield from inside_the_model(gallery, result)


def _write_rankings(gallery: Gallery, found: Sequence[Ranking]) -> Iterator[str]:
    """Write ``regions.csv``, ``edges.csv`` and ``features.csv``, as far as there are any, and yield their addresses."""
    for kind in ("region", "edge", "feature"):
        own = [one for one in found if one.kind == kind or (kind == "region" and "x" in one.table)]
        if own:
            tables = {one.view: one.table.set_axis(np.arange(len(one.table)) + 1) for one in own}
            table = pd.concat(tables, names=["view", "rank"]).dropna(axis=1, how="all").reset_index()
            address = f"explanations/{kind}s.csv"
            write_csv(table.astype(dict.fromkeys(table.select_dtypes(float), np.float32)), gallery.folder / address)
            yield address


def _effect_map(gallery: Gallery, result: Result, view: str, ranked: Sequence[Ranking]) -> Iterator[Markup]:
    """Write a NIfTI image in MNI space: a volume's own voxels, or each region filled with its effect."""
    shape, found = result.views[view], fold_maps(result, view)
    if shape.kind is Kind.VOLUME and found is not None:
        voxels, affine = found[0].mean(axis=0).sum(axis=0), np.array(shape.affine)
    elif ranked and "x" in ranked[0].table:
        atlas = result.atlases[view]
        rows, effects = anatomy.atlas_rows(shape, atlas), np.zeros(len(atlas.ids) + 1, np.float32)
        effects[rows[rows >= 0] + 1] = ranked[0].table["effect"].sort_index().to_numpy()[rows >= 0]
        voxels, affine = effects[atlas.ranks], atlas.affine
    else:
        return
    image = nib.Nifti1Image(voxels.astype(np.float32), affine)
    image.set_sform(affine, "mni")
    image.header.set_xyzt_units("mm")
    address = gallery.address("explanations", f"effect-{view}") + ".nii.gz"
    nib.save(image, gallery.folder / address)
    yield pages.part("files", "The effects as a NIfTI image in MNI space:", [address])
    if not ranked:
        yield pages.note("No atlas was at hand to name the regions. Give the view an atlas to have them ranked.")
    elif shape.kind is Kind.VOLUME:
        peak = np.unravel_index(voxels.argmax(), voxels.shape)
        if not result.atlases[view].on_grid(voxels.shape, affine)[peak]:
            place = ", ".join(cells.rounded(mm, 0) for mm in nib.affines.apply_affine(affine, peak))
            yield pages.note(
                f"The largest effect, at MNI {place}, lies in none of the atlas's regions, so the ranking leaves it "
                "out. The atlas cerebra also names the ventricles, brainstem and cerebellum."
            )


def _top(gallery: Gallery, result: Result, ranking: Ranking, words: dict[str, str]) -> Markup:
    best, noun = ranking.table.head(SHOWN), ranking.noun
    largest, places = best["effect"].max() or 1, cells.decimals(best["effect"])
    columns: dict[str, list[Cell | str]] = {
        noun.capitalize(): [
            Cell(f"{rank}. {name}", exact={"": name, "rank": rank}, look="text")
            for rank, name in enumerate(best["name"], 1)
        ]
    }
    if "x" in best:
        columns["MNI"] = [_position(*place) for place in best[["x", "y", "z"]].to_numpy()]
    looks = {1: "for", -1: "against", 0: ""}
    columns["Effect"] = [
        cells.number(effect, places)._replace(bar=effect / largest, look=looks[sign])
        for effect, sign in zip(best["effect"], ranking.signs[:SHOWN], strict=True)
    ]
    if best["slope"].notna().any():
        directions = {1: words["raises"], -1: words["lowers"], 0: "folds disagree"}
        columns["A higher value"] = [
            directions[sign] if slope else "has no effect"
            for sign, slope in zip(ranking.signs[:SHOWN], best["slope"], strict=True)
        ]
    about = "With one fitted model, stability cannot be judged."
    if ranking.folds > 1:
        columns["Stability"] = [
            Cell(f"{round(share * ranking.folds)} of {ranking.folds}") for share in best["stability"]
        ]
        about = (
            f"Stability counts the folds in which the {noun} is among the top {ranking.top} of {len(ranking.table):,}. "
        )
        if ranking.agreement is not None:
            about += f"Two folds' rankings correlate at {cells.rounded(ranking.agreement, 2)} on average. "
        about += "Folds share training people, so they agree more than new cohorts would."
    if result.views[ranking.view].kind in (Kind.IMAGE, Kind.VOLUME):
        about = f"The effect is the mean over the region, so that a large one has no advantage. {about}"
    rows = list(zip(*columns.values(), strict=True))
    return gallery.table(f"{noun}s-{ranking.view}", f"Top {noun}s of {ranking.view}", list(columns), rows, about)


def _position(x: float, y: float, z: float) -> Cell:
    return Cell(
        "" if np.isnan(x) else ", ".join(cells.rounded(mm, 0) for mm in (x, y, z)), exact={"x": x, "y": y, "z": z}
    )
