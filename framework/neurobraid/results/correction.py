"""Which part made the predictions, for a model that is a linear path plus a network's correction.

Such a model says so through the facts that it reports in each fold.
"""

from collections.abc import Iterator
from statistics import mean

from neurobraid.results.result import Result as Findings

WEIGHT, INTERACTION, TEACHING, EPOCHS = "correction weight", "interaction terms", "teaching share", "epochs"
HINGE = "hinge share"


def fact(findings: Findings, name: str) -> list[float]:
    """Its value in each fold that reports it."""
    return [insight.facts[name] for insight in findings.insights if name in insight.facts]


def _folds(count: int, total: int) -> str:
    return "the one fit" if total == 1 else "every fold" if count == total else f"{count} of {total} folds"


def _weights(findings: Findings) -> list[float]:
    """Empty unless there was both a linear path and a network to train."""
    return fact(findings, WEIGHT) if fact(findings, EPOCHS) else []


def idle(findings: Findings) -> bool:
    """Whether a network was trained, and had no part in any prediction."""
    return set(_weights(findings)) == {0}


def cautions(findings: Findings) -> Iterator[str]:
    weights, terms = _weights(findings), fact(findings, INTERACTION)
    if 2 * (unused := weights.count(0)) > len(weights):
        yield f"The network added nothing to the linear path: its weight was 0 in {_folds(unused, len(weights))}."
    if kept := sum(map(bool, terms)):
        yield (
            f"The linear path gained an interaction term in {_folds(kept, len(terms))}, "
            "so a lead over a linear model need not be the network's."
        )


def described(findings: Findings) -> Iterator[str]:
    """For the methods. Nothing for any other kind of model."""
    if not fact(findings, WEIGHT):
        return
    weights, terms, shares = _weights(findings), fact(findings, INTERACTION), fact(findings, TEACHING)
    path = "a linear path (class-balanced ridge regression, averaged over penalties by their held-out likelihood)"
    if weights:
        yield f"Its logits were the sum of {path} and a correction, which the network learned."
    else:
        yield f"Its logits came from {path}, with no network."
    if any(hinges := fact(findings, HINGE)):
        yield f"The path's weights were blended with a linear support vector machine's (mean share {mean(hinges):.2f})."
    if shares:
        yield (
            "The path's targets were moved from the labels towards the other views' held-out scores, by a share that "
            f"an inner cross-validation chose (mean {mean(shares):.2f})."
        )
    if kept := sum(map(bool, terms)):
        yield f"In {_folds(kept, len(terms))}, held-out people supported a product of two directions in the path."
    elif terms:
        yield "An interaction term was tried in the path, and never kept."
    if used := sum(map(bool, weights)):
        yield f"Validation people chose the correction's weight, which was above 0 in {_folds(used, len(weights))}."
    elif weights:
        yield "Validation people always weighed the correction at 0, so the linear path alone made the predictions."
