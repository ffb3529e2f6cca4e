"""The terms that a closed-form path adds up. A term is a weighted sum of one feature map's features.

Several members may share a term, such as ridge regression and a support vector machine on the same edges. Their
weights are added after stacking, so a bundle stores one set, and no training row.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from neurobraid.contracts import Fitted, Fold
from neurobraid_plugins.models.closed_form.design import blind_rotation
from neurobraid_plugins.models.closed_form.distillation import solve_distilled
from neurobraid_plugins.models.closed_form.features import (
    LEADING_COMPONENTS,
    FeatureMap,
    Flat,
    Fourier,
    Products,
    Robust,
    pair_products,
    waves,
)
from neurobraid_plugins.models.closed_form.problem import Problem, Source, on_features
from neurobraid_plugins.models.closed_form.ridge import Ridge, ridge_scores
from neurobraid_plugins.models.closed_form.sample import Solution
from neurobraid_plugins.models.closed_form.solvers import relevance, solve_adaptive, solve_hinge, solve_likelihood

FEWEST_PEOPLE = 3
"""A view that fewer training people have is left out."""
COMPONENT_COUNTS = (2, 4, 8, LEADING_COMPONENTS)
LEAST_EVIDENCE = 3.0
"""The held-out log-likelihood ratio below which products of components are left out."""
BUMPS, BUMP_WIDTH = (-1.75, -1.05, -0.35, 0.35, 1.05, 1.75), 0.4
"""Along a modulating column, in standard deviations."""
FEWEST_VALUES = 10
"""Of a column that may modulate. One with fewer is a code, not a measurement."""

RIDGE = "ridge regression"
STANDARDISED = "standardised ridge regression"
ADAPTIVE = "adaptive ridge regression"
HINGE = "support vector machine"
LOGISTIC = "logistic regression"
COX = "Cox regression"
DISTILLED = "distilled ridge regression"
ADDITIVE = "additive model"
KERNEL = "kernel ridge regression"
RELEVANCE = "relevance-weighted kernel ridge regression"
INTERACTIONS = "interactions of principal components"
VARYING = "varying-coefficient ridge regression"


@dataclass(frozen=True)
class Member:
    """One method, fitted to one term's features."""

    method: str
    prior: float
    """Its weight before any evidence, relative to the other members of its group."""
    solution: Solution
    rows: Tensor
    """The fold's rows that ``solution.held_out`` belongs to."""


class Term(Fitted):
    """``features(input) @ weights + bias``, or 0 for a visit that lacks the input.

    Args:
        source: What it reads.
        features: An unfitted feature map.
        methods: The members to fit, and their prior weights.
        teachers: For distillation: the other views.
        balanced: Weigh each class equally.
    """

    weights: Tensor
    bias: Tensor

    def __init__(
        self,
        source: Source,
        features: FeatureMap,
        methods: Mapping[str, float],
        *,
        teachers: Sequence[Source] = (),
        balanced: bool = False,
    ) -> None:
        super().__init__("weights", "bias")
        self.source, self.features, self.methods = source, features, methods
        self.teachers, self.balanced = tuple(teachers), balanced

    @property
    def title(self) -> str:
        return self.source.title

    def fit(self, fold: Fold) -> list[Member]:
        """Fit the feature map and the members. Those that do not suit this fold are left out."""
        if not _enough_people(fold, self.source):
            return []
        problem = self._problem(fold)
        teachers = tuple((teacher, fold.origins.get(teacher.keys[0])) for teacher in self.teachers)
        members = []
        for method, prior in self.methods.items():
            key = (method, self.title, problem.key, teachers, self.balanced)
            solution = fold.once(key, lambda method=method: self._solve(method, problem))  # type: ignore[misc]
            if solution is not None:
                members.append(Member(method, prior * solution.trust, solution, problem.sample.rows))
        if members:
            self._fit_features(problem)
        return members

    def keep(self, members: Sequence[Member], shares: Tensor) -> None:
        """Store the sum of these members, each times its share."""
        self.weights = (torch.stack([member.solution.weights for member in members], -1) @ shares).float()
        self.bias = (torch.stack([member.solution.bias for member in members], -1) @ shares).float()

    def forward(self, inputs: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Tensor:
        """(B, outputs)."""
        scores = self.features(self.source.read(inputs, present)) @ self.weights + self.bias
        return scores * self.source.has(present)[:, None]

    def _problem(self, fold: Fold) -> Problem:
        return Problem(fold, self.source, self.features, balanced=self.balanced)

    def _fit_features(self, problem: Problem) -> None:
        self.features.load_state_dict(problem.design.features.state_dict())

    def _solve(self, method: str, problem: Problem) -> Solution | None:
        if method == COX and not problem.has_basis:
            return problem.ridge()
        if method in (RIDGE, STANDARDISED, ADDITIVE, KERNEL):
            return problem.ridge(standardise=method == STANDARDISED)
        if not problem.is_small and method != COX:  # With this many people the loss and the prior matter little.
            return None
        if method == ADAPTIVE:
            return solve_adaptive(problem.table(), problem.sample)
        basis, solution = problem.basis(), None
        if method == HINGE:
            solution = solve_hinge(basis.points, problem.sample)
        elif method in (LOGISTIC, COX):
            solution = solve_likelihood(basis.points, problem.sample)
        elif method == DISTILLED:
            able = [source for source in self.teachers if _enough_people(problem.fold, source)]
            teachers = [Problem(problem.fold, source, Flat()) for source in able]
            lessons = [(each.basis().points, each.sample) for each in teachers if each.has_basis]
            solution = solve_distilled(basis.points, problem.sample, lessons)
        return solution and on_features(solution, basis)


def _enough_people(fold: Fold, source: Source) -> bool:
    return len(fold.people[source.has(fold.present)].unique()) >= FEWEST_PEOPLE


class RelevanceTerm(Term):
    """Kernel ridge regression on a table whose columns count by how strongly they go with the outcome."""

    features: Fourier

    def __init__(self, source: Source, prior: float) -> None:
        super().__init__(source, Fourier(), {RELEVANCE: prior})

    def _columns(self, problem: Problem) -> Tensor:
        return Problem(problem.fold, self.source, Robust()).table()

    def _fit_features(self, problem: Problem) -> None:
        super()._fit_features(problem)
        self.features.frequencies *= relevance(self._columns(problem), problem.sample).float()[:, None]

    def _solve(self, method: str, problem: Problem) -> Solution | None:
        if not problem.is_small:
            return None
        sample, columns = problem.sample, self._columns(problem)
        frequencies = problem.design.features.get_buffer("frequencies")

        def points(known: Tensor) -> Tensor:
            return waves((columns * relevance(columns[known], sample.take(known))).float() @ frequencies).double()

        def predict(known: Tensor, new: Tensor) -> Tensor:
            everyone = points(known)
            return ridge_scores(everyone[known], sample.take(known), everyone[new])

        ridge = Ridge(points(torch.ones(len(columns), dtype=torch.bool)), sample)
        weights = ridge.coefficients(sample.targets)
        return Solution.averaged(sample, ridge.mean, weights, sample.cross_validate(predict))


class InteractionTerm(Term):
    """Ridge regression on the products of the leading principal components. It is kept only on clear evidence."""

    features: Products

    def __init__(self, source: Source, prior: float, *, deviations: bool) -> None:
        super().__init__(source, Products(deviations), {INTERACTIONS: prior})
        self._to_components = torch.empty(0, 0)
        """(K, K): from the stored projections to the standardised components, on which the members are fitted."""

    def _problem(self, fold: Fold) -> Problem:
        return Problem(fold, self.source, Flat(self.features.flat.deviations))

    def _fit_features(self, problem: Problem) -> None:
        basis = problem.basis()
        spreads = basis.points[:, :LEADING_COMPONENTS].std(0)
        self.features.flat.load_state_dict(problem.design.features.state_dict())
        axes = basis.weights(torch.eye(basis.points.shape[1], len(spreads), dtype=torch.float64))
        is_wide = problem.design.width > len(problem.sample.rows)
        change = blind_rotation(axes) if is_wide else torch.diag(1 / spreads)
        self.features.axes, self._to_components = (axes @ change).float(), change.inverse() / spreads
        # The components are measured from the mean over people, which differs from that over visits.
        self.features.origin = basis.mean @ self.features.axes

    def keep(self, members: Sequence[Member], shares: Tensor) -> None:
        """The members' quadratic form, written for the stored projections."""
        super().keep(members, shares)
        change = self._to_components
        later, earlier = torch.tril_indices(*change.shape)
        form = change.new_zeros(self.weights.shape[1], *change.shape)
        form[:, later, earlier] = self.weights.T.double()
        form = change @ form @ change.T
        self.weights = (form + form.mT.tril(-1))[:, later, earlier].T.float().contiguous()

    def _solve(self, method: str, problem: Problem) -> Solution | None:
        if not problem.has_basis or not problem.basis().points.shape[1]:
            return None
        sample, components = problem.sample, problem.basis().points[:, :LEADING_COMPONENTS]
        products = pair_products(components / components.std(0))
        widths = sorted({min(count * (count + 1) // 2, products.shape[1]) for count in COMPONENT_COUNTS})
        ridges = problem.fold.once(
            ("products", problem.key), lambda: [Ridge(products[:, :width], sample) for width in widths], label_free=True
        )
        weights = [
            functional.pad(ridge.coefficients(sample.targets), (0, 0, 0, widths[-1] - width))
            for ridge, width in zip(ridges, widths, strict=True)
        ]
        held_out = torch.cat([ridge.held_out(sample.targets) for ridge in ridges])
        solution = Solution.averaged(sample, sample.mean(products), torch.cat(weights), held_out)
        needed = LEAST_EVIDENCE
        if problem.design.features.mean.ndim == 1:
            # Products of a table's skewed columns echo its linear effects, and are wild for an unusual patient.
            needed += max(0, problem.ridge().evidence)
        return solution if solution.evidence > needed else None


class ModulatedTerm(Term):
    """Ridge regression whose weights vary smoothly with one clinical column (Hastie and Tibshirani 1993).

    Its kernel is the linear one times (1 + a Gaussian kernel on the column) / 2. It is kept only where its held-out
    scores beat those of constant weights.

    Args:
        source: The wide view, such as a connectome.
        prior: Its weight before any evidence.
        deviations: As for ``Flat``.
        table: The view that holds the column.
        column: Its number and its name.
    """

    def __init__(self, source: Source, prior: float, *, deviations: bool, table: str, column: tuple[int, str]) -> None:
        super().__init__(source, Flat(deviations), {VARYING: prior})
        self.table, (self.column, self.column_name) = table, column
        self.robust = Robust()

    @property
    def title(self) -> str:
        return f"{self.source.title}, by {self.column_name} of {self.table}"

    def _modulation(self, robust: Robust, column: Tensor) -> Tensor:
        """(B, 1) to (B, 7): a constant, and a smooth code of the column's value that has the same length."""
        distances = (robust(column) - column.new_tensor(BUMPS)) / BUMP_WIDTH
        bumps = (-distances.square() / 4).exp().clamp_min(1e-12)
        bumps = functional.normalize(bumps, dim=1, eps=1e-20)
        return torch.cat([torch.ones_like(column), bumps], 1)

    def _training_column(self, problem: Problem) -> Tensor:
        rows = problem.sample.rows
        return (problem.fold.inputs[self.table][rows][:, self.column] * problem.fold.present[self.table][rows])[:, None]

    def _fit_features(self, problem: Problem) -> None:
        super()._fit_features(problem)
        self.robust.fit(self._training_column(problem))

    def _solve(self, method: str, problem: Problem) -> Solution | None:
        column, robust = self._training_column(problem), Robust()
        if not problem.is_small or len(column.unique()) < FEWEST_VALUES:
            return None
        robust.fit(column)
        sample, basis, modulation = problem.sample, problem.basis(), self._modulation(robust, column)
        ridge = Ridge((basis.points[:, :, None] * modulation[:, None]).flatten(1), sample)
        solution = ridge.solution(sample)
        if solution.evidence <= basis.ridge.solution(sample).evidence:
            return None
        weights = basis.weights(solution.weights.reshape(basis.points.shape[1], -1))
        offsets = -basis.mean.double() @ weights
        return replace(solution, weights=torch.cat([weights, offsets[None]]))

    def forward(self, inputs: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Tensor:
        column = (inputs[self.table][:, self.column] * present[self.table])[:, None]
        modulation = self._modulation(self.robust, column)
        slopes, offsets = self.weights[:-1], self.weights[-1]
        each = self.features(self.source.read(inputs, present)) @ slopes + offsets
        scores = torch.einsum("bm,bmc->bc", modulation, each.unflatten(1, (modulation.shape[1], -1))) + self.bias
        return scores * self.source.has(present)[:, None]
