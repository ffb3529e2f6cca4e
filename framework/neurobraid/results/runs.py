"""Finished runs, read back from their folders and compared in pairs."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurobraid.errors import InputError
from neurobraid.evaluation.comparison import adjust, compare
from neurobraid.outcomes import OUTCOMES
from neurobraid.results.metrics import describe_measures
from neurobraid.results.verdict import Metrics, advantage, evidence, side_of_chance, stated, title, unconfirmed
from neurobraid.results.wording import counted, listed

FILES = ("predictions.csv", "splits.csv", "metrics.json")
KEYS = ["repeat", "subject", "visit"]
NAMED = 5
SAME_PEOPLE = 'Run both on one table, with the same "exclude" and with views that the same people have.'
SAME_FOLDS = 'Give both the same "folds", "repeats" and "seed", or name a column of folds.'


@dataclass(frozen=True)
class _Run:
    name: str
    metrics: Metrics
    predictions: pd.DataFrame
    """Its own model's, in the order of ``KEYS``. A visit is its name, and its turn among a person's unnamed visits."""
    splits: pd.DataFrame

    @property
    def task(self) -> str:
        return self.metrics.get("task", "classification")


def compare_runs(folders: Sequence[str | Path]) -> dict[str, Any]:
    """Compare the own models of cross-validated runs on the same people and folds. Every pair is tested.

    The measures are computed afresh from ``predictions.csv``, so runs of any release are judged alike.

    Returns:
        ``verdict``, ``outcome``, ``cautions``, ``tested`` and ``measures`` as in ``metrics.json``; ``runs``, with each
        one's measures; and ``pairs``, each a comparison with the better run ``first`` and the other ``second``.

    Raises:
        InputError: If a folder holds no finished run, or two differ in their task, people, labels or folds.
    """
    paths = [Path(folder) for folder in folders]
    if len(paths) < 2:
        raise InputError("a comparison needs at least two runs. Give their output folders.")
    runs = [_read(path, name) for path, name in zip(paths, _names(paths), strict=True)]
    first = runs[0]
    if problems := [line for run in runs[1:] for line in _first_difference(first, run)]:
        raise InputError(*problems)

    evaluation, classes = OUTCOMES[first.task].evaluation, first.metrics["classes"]
    shared = {"fold": first.predictions["fold"], "site": _sites(runs)}
    frames = {run.name: _in_class_order(run.predictions, classes).assign(**shared) for run in runs}
    tested = frames[first.name].drop_duplicates(["subject", "visit"])
    resampling = evaluation.resampling_of(tested, min(_trained_on(run) for run in runs))
    scored = {name: evaluation(frame, resampling) for name, frame in frames.items()}
    own = scored[first.name]
    found = {"task": first.task, "classes": classes, "tested": own.headcount(tested), **describe_measures(own)}
    found["runs"] = {run.name: _described(run, scored[run.name].summary()) for run in runs}

    higher_is_better = bool(own.metrics[own.main].higher_is_better)
    ranked = sorted(scored, key=lambda name: found["runs"][name][own.main]["value"] or 0, reverse=higher_is_better)
    pairs: list[dict[str, Any]] = [
        {"first": a, "second": b} | compare(scored[a], scored[b]) for a, b in combinations(ranked, 2)
    ]
    adjust(pairs, higher_is_better=higher_is_better)
    found["pairs"] = pairs
    cautions = [] if own.enough else [f"With {own.too_few}, there are no intervals or tests."]
    leads = all(pair["direction"] > 0 for pair in pairs if pair["first"] == ranked[0])
    found["outcome"] = "better" if leads else "no_better"
    return found | {"verdict": _verdict(found, ranked[0]), "cautions": [*cautions, *_cautions(runs, found)]}


def _names(paths: Sequence[Path]) -> list[str]:
    """Each folder's path below the one that they share."""
    whole = [path.resolve() for path in paths]
    for place, path in enumerate(whole):
        if path in whole[:place]:
            raise InputError(f"{paths[place]} is given twice. Give the folders of different runs.")
    shared = os.path.commonpath([path.parent for path in whole])
    return [path.relative_to(shared).as_posix() for path in whole]


def _read(folder: Path, name: str) -> _Run:
    if absent := [file for file in FILES if not (folder / file).is_file()]:
        raise InputError(f'{folder} has no {absent[0]}. Give the "output_dir" of a finished, cross-validated study.')
    try:
        metrics = json.loads((folder / "metrics.json").read_bytes())
        predictions, splits = (
            pd.read_csv(folder / file, dtype=str, keep_default_na=False).astype({"repeat": int}) for file in FILES[:2]
        )
        own = predictions[_as_typed(predictions["model"], [metrics["model"]]) == metrics["model"]]
        numeric = [f"p_{one}" for one in metrics["classes"]] or ["label", "predicted"]
        own = own.astype(dict.fromkeys([*numeric, *own.filter(["low", "high", "gap", "event"])], float))
        if metrics["classes"]:
            own = own.assign(**{key: _as_typed(own[key], metrics["classes"]) for key in ("label", "predicted")})
        named = own.assign(visit=own.get("visit", ""))
        own = named.assign(visit=named["visit"] + "#" + named.groupby(KEYS).cumcount().astype(str))
        run = _Run(name, metrics, own.sort_values(KEYS, ignore_index=True), splits)
        intact = (
            run.task in OUTCOMES
            and {"fold", "label"} <= set(own)
            and np.isfinite(own[numeric]).all(axis=None)
            and own["subject"].nunique() == metrics["tested"]["people"]
            and _trained_on(run) > 0
        )
    except (KeyError, TypeError, ValueError):
        intact = False
    if not intact:
        raise InputError(f"{folder}: {listed(FILES)} are not as a study wrote them. Restore them, or run it again.")
    return run


def _as_typed(cells: pd.Series, names: Iterable[str]) -> pd.Series:
    """Takes off the apostrophe that keeps a spreadsheet from evaluating a name."""
    return cells.replace({f"'{name}": name for name in names})


def _in_class_order(predictions: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
    probabilities = [f"p_{name}" for name in classes]
    return predictions[[*predictions.columns.drop(probabilities), *probabilities]]


def _trained_on(run: _Run) -> float:
    """The mean number of people that a fold's model saw."""
    folds = run.splits.merge(run.predictions[["repeat", "fold"]].drop_duplicates())
    return float(folds[folds["role"] != "test"].groupby(["repeat", "fold"])["subject"].nunique().mean())


def _sites(runs: Sequence[_Run]) -> pd.Series | str:
    """Each prediction's site, from the first run that recorded any. A person counts at their first."""
    for run in runs:
        if "site" in run.splits and run.splits["site"].nunique() > 1:
            return runs[0].predictions["subject"].map(run.splits.groupby("subject")["site"].first())
    return ""


def _first_difference(first: _Run, second: _Run) -> Iterator[str]:
    """One line if the runs cannot be paired. Later checks rest on the earlier ones."""
    pair, ours, theirs = f"{first.name} and {second.name}", first.predictions, second.predictions
    visits = [set(zip(frame["subject"], frame["visit"], strict=True)) for frame in (ours, theirs)]
    people = [set(frame["subject"]) for frame in (ours, theirs)]
    if first.task != second.task:
        yield f"{pair} have different tasks: {first.task} and {second.task}. Compare runs of one task."
    elif set(first.metrics["classes"]) != set(second.metrics["classes"]):
        found = f"{listed(first.metrics['classes'], NAMED)}, against {listed(second.metrics['classes'], NAMED)}"
        yield f'{pair} have different classes: {found}. Give both the same "label".'
    elif people[0] != people[1]:
        sides = [(first.name, sorted(people[0] - people[1])), (second.name, sorted(people[1] - people[0]))]
        only = [f"only {name} has {counted(len(ids), 'person')} ({listed(ids, NAMED)})" for name, ids in sides if ids]
        yield f"{pair} tested different people: {listed(only)}. {SAME_PEOPLE}"
    elif visits[0] != visits[1]:
        subjects = sorted({subject for subject, _ in visits[0] ^ visits[1]})
        yield f"{pair} tested different visits of {listed(subjects, NAMED)}. {SAME_PEOPLE}"
    elif ours["repeat"].nunique() != theirs["repeat"].nunique():
        repeats = f"{ours['repeat'].nunique()} and {theirs['repeat'].nunique()}"
        yield f"{pair} have different folds, as their numbers of repeats are {repeats}. {SAME_FOLDS}"
    elif not ours[KEYS].equals(theirs[KEYS]) or not _fold_leaders(ours).equals(_fold_leaders(theirs)):
        yield f"{pair} have different folds: {_fold_difference(first, second)}. {SAME_FOLDS}"
    else:
        roles = list(OUTCOMES[first.task].roles)
        changed = ours.loc[(ours[roles] != theirs[roles]).any(axis=1), "subject"].unique()
        if len(changed):
            found = f"{counted(len(changed), 'person')} ({listed(changed, NAMED)})"
            yield f"{pair} have different labels for {found}. Run both on one table, with one label."


def _fold_leaders(predictions: pd.DataFrame) -> pd.Series:
    """Each row's fold, named by its first subject, so that what the folds are called does not matter."""
    return predictions.groupby(["repeat", "fold"])["subject"].transform("first")


def _fold_difference(first: _Run, second: _Run) -> str:
    counts = [run.predictions["fold"].nunique() for run in (first, second)]
    if counts[0] != counts[1]:
        return f"there are {counts[0]} in one and {counts[1]} in the other"
    both = first.predictions.merge(second.predictions, on=KEYS, how="outer", suffixes=("", "_second")).fillna("none")
    moved = both[both["fold"] != both["fold_second"]]
    example = moved.iloc[0]
    return (
        f"they differ for {counted(moved['subject'].nunique(), 'person')}, such as {example['subject']}, who is in "
        f'fold "{example["fold"]}" of one and "{example["fold_second"]}" of the other'
    )


def _described(run: _Run, summary: dict[str, Any]) -> dict[str, Any]:
    """A measure that needs more than the predictions, such as the integrated Brier score, is the run's own."""
    stored = run.metrics["models"][run.metrics["model"]]
    for key in run.metrics.get("measures", ()):
        if key in summary and summary[key]["value"] is None:
            summary[key] = stored[key]
    return {"model": run.metrics["model"], "scored_on": stored["scored_on"], **summary}


def _verdict(found: Metrics, best: str) -> str:
    people = counted(found["tested"]["people"], "person")
    figure = f"{title(found)} {stated(found, found['runs'][best][found['measure']])}"
    pairs = [pair for pair in found["pairs"] if pair["first"] == best]
    if all(advantage(found, pair) == 0 for pair in pairs):
        return f"In {people}, the runs' results are the same ({figure})."
    sentences = [f'In {people}, the run "{best}" does best ({figure}).']
    for shown, relation in ((True, "beats"), (False, "is not shown to be better than")):
        rivals = [
            f'"{pair["second"]}" ({evidence(found, pair)}){unconfirmed(pair)}'
            for pair in pairs
            if (pair["direction"] > 0) == shown
        ]
        if rivals:
            sentences.append(f"It {relation} {listed(rivals, 2)}.")
    return " ".join(sentences)


def _beats_chance(found: Metrics, run: Metrics) -> bool:
    within = run["within_sites"]
    if within and side_of_chance(found, within, within["p"]) < 1:
        return False
    return side_of_chance(found, run[found["association"]["key"]], run["chance_p"]) > 0


def _cautions(runs: Sequence[_Run], found: Metrics) -> Iterator[str]:
    if weak := [f'"{name}"' for name, run in found["runs"].items() if not _beats_chance(found, run)]:
        where = " within sites" if found["pairs"][0]["within_sites"] else ""
        yield f"Not shown to beat chance{where}: {listed(weak, NAMED)}."
    if any(run.metrics["by_site"] for run in runs) and found["pairs"][0]["within_sites"] is None:
        yield "These runs did not record each person's site, so a difference could not be checked within sites."
    if len({tuple(run.metrics["classes"][-1:]) for run in runs}) > 1 and len(found["classes"]) == 2:
        yield f"The runs differ in their positive class. Here it is {found['classes'][1]} for all."
    for run in runs:
        if columns := [f'"{leak["column"]}"' for leak in run.metrics.get("leaks", ())]:
            yield f"In {run.name}, the label may leak through {listed(dict.fromkeys(columns), NAMED)}: see its report."
    yield "The best of several runs is flattered by being chosen. Only new people can confirm its figure."
