"""How many people a new site needs, and how often ordinary people are flagged at scoring. Run it by name.

Each of ABIDE's four largest sites is left out of training in turn. The bundle is adapted on some of that site's people,
drawn five times, and scored on the site's last 30, who are never among them. ``shifted`` is a simulated worst case:
a scanner that moves everyone's edges as the disease does, by the training patients' mean less the controls'.
"""

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score, brier_score_loss, roc_auc_score

import neurobraid
from benchmarks.cohorts import public_data
from neurobraid.progress import quiet

TESTED, DRAWS = 30, 5
folder = public_data()
abide = pd.read_csv(folder / "abide/cohort.csv").sample(frac=1, random_state=0)
abide["fc"] = [neurobraid.extract("bold", folder / "abide" / path, connectome="pearson").numpy() for path in abide.bold]


def measures(predictor: object, table: pd.DataFrame) -> dict[str, float]:
    scored, ill = predictor.predict(table), (table.label == "autism").to_numpy()
    return {
        "AUC": roc_auc_score(ill, scored.p_autism),
        "balanced accuracy": balanced_accuracy_score(ill, scored.predicted == "autism"),
        "Brier score": brier_score_loss(ill, scored.p_autism),
    }


def new_sites() -> None:
    rows, flagged = [], []
    for site in abide.site.value_counts().index[:4]:
        settings = {"positive": "autism", "model": "linear", "views": {"fc": {"modality": "matrix"}}}
        predictor, local = neurobraid.Study(abide[abide.site != site], **settings).fit(), abide[abide.site == site]
        flagged += list(predictor.predict(local)["flags"] != "")
        means = {label: np.mean(list(group.fc), 0) for label, group in abide[abide.site != site].groupby("label")}
        offset = means["autism"] - means["control"]
        for name, table in {
            "as it is": local,
            "shifted": local.assign(fc=[r + offset for r in local.fc]),
        }.items():
            pool, tested = table[:-TESTED], table[-TESTED:]
            rows.append({"site": name, "people": 0, **measures(predictor, tested)})
            for people, draw in ((people, draw) for people in (10, 20, 40) for draw in range(DRAWS)):
                drawn = pool.sample(min(people, len(pool)), random_state=draw)
                if drawn.label.nunique() == 2:
                    rows.append({"site": name, "people": people, **measures(predictor.adapt(drawn), tested)})
    for (name, people), row in pd.DataFrame(rows).groupby(["site", "people"]).mean().iterrows():
        figures = ", ".join(f"{key} {value:.3f}" for key, value in row.items())
        print(f"| A new site, {name}, adapted on {people} people | {figures} | | |")
    print(f"| Flagged: ABIDE's people at sites left out | {np.mean(flagged):.1%} of {len(flagged)} | | |")


def false_alarms(cohort: str, columns: list[str], **settings: object) -> None:
    table = pd.read_csv(folder / cohort / "cohort.csv")
    settings |= {"model": "linear", "views": {"table": {"modality": "tabular", "columns": columns}}}
    flags = pd.concat(
        neurobraid.Study(table[table.fold != fold], **settings).fit().predict(table[table.fold == fold])["flags"]
        for fold in range(5)
    )
    print(f"| Flagged: held-out people of {cohort} | {(flags != '').mean():.1%} of {len(flags)} | | |")


def columns_of(cohort: str, *others: str) -> list[str]:
    return [
        name
        for name in pd.read_csv(folder / cohort / "cohort.csv", nrows=0)
        if name not in ("subject", "fold", *others)
    ]


with quiet():
    false_alarms("breast", columns_of("breast", "label", "image"), positive="malignant")
    false_alarms("ixi_thickness", columns_of("ixi_thickness", "age"), task="regression", label="age")
    new_sites()
