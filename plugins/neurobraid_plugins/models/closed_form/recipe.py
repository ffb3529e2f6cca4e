"""Which members each kind of view gets, and their weights before any evidence. It is one recipe for every cohort."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from neurobraid.contracts import Kind, Task
from neurobraid_plugins.models.closed_form import terms
from neurobraid_plugins.models.closed_form.features import Flat, Fourier, Pooled, Robust, Steps
from neurobraid_plugins.models.closed_form.problem import Source, code_key, texture_key
from neurobraid_plugins.models.closed_form.terms import InteractionTerm, ModulatedTerm, RelevanceTerm, Term

FORM_PRIOR = 3.0
"""Of a view's other forms together, against 1 for the view as it is. They are offered only where they suit."""
JOINT_SHARE = 0.3
"""Of several tables' prior weight, that which goes to members that read them all."""
INTERACTION_PRIOR = 0.3
MODULATION_PRIOR = 9.0
"""As much as the leading form's members together, since it is kept only where it beats constant weights."""
MOST_MODULATORS = 8
"""The columns of a table that is no wider than this may modulate the connectomes and volumes."""


@dataclass(frozen=True)
class Recipe:
    """The switches of a closed-form path. The models' settings of the same names describe them."""

    forms: bool = False
    nonlinear: bool = False
    interaction: bool = False
    refitting: bool = False
    deviations: bool = False
    teaching: bool = False


@dataclass(frozen=True)
class Group:
    """Terms whose members estimate the same thing, and so are averaged. Different groups add up."""

    terms: Sequence[Term]
    prior: float = 1.0


def leading_source(task: Task, view: str, *, forms: bool) -> Source:
    """A view's most promising input: a picture's code, or the first form of the view's own kind, or else the view."""
    if task.views[view].kind is Kind.IMAGE:
        return Source.of(view, code_key(view))
    alike = _alike_forms(task, view) if forms else []
    return Source.of(view, alike[0] if alike else view)


def _alike_forms(task: Task, view: str) -> list[str]:
    return [key for key, shape in task.forms[view].items() if shape.kind is task.views[view].kind]


def _levels(task: Task, view: str) -> list[Source]:
    """A connectome's forms that are vectors, such as each region's mean. They hold what the matrix discards."""
    if task.views[view].kind is not Kind.MATRIX:
        return []
    keys = [key for key, shape in task.forms[view].items() if shape.kind is Kind.VECTOR and key != code_key(view)]
    return [Source.of(view, key) for key in keys]


def baseline_groups(task: Task, views: Sequence[str]) -> list[Group]:
    """For each view as it is: class-balanced ridge regression, or Cox regression for survival."""
    method = terms.COX if task.outcome.name == "survival" else terms.RIDGE
    sources = [leading_source(task, view, forms=False) for view in views]
    balanced = task.outcome.name == "classification"
    return [Group([Term(source, Flat(), {method: 1}, balanced=balanced)]) for source in sources]


def stack_groups(task: Task, views: Sequence[str], recipe: Recipe) -> list[Group]:
    """The groups for these scored views. The task's other views may teach them."""
    builder = _Builder(task, views, recipe)
    joint = recipe.forms and len(builder.tables) > 1
    groups = [
        Group(builder.of_view(view), 1 - JOINT_SHARE if joint and view in builder.tables else 1) for view in views
    ]
    if joint:
        groups.append(Group(builder.of_table(Source(builder.tables, builder.tables)), JOINT_SHARE))
    for view in views if recipe.forms else ():
        groups += [Group(builder.of_table(source)) for source in _levels(task, view)]
    return groups


class _Builder:
    """Makes one view's terms. The first is always linear in the view's leading input."""

    def __init__(self, task: Task, views: Sequence[str], recipe: Recipe) -> None:
        self.task, self.recipe = task, recipe
        self.tables = tuple(view for view in views if task.views[view].kind is Kind.VECTOR)
        unscored = [view for view in task.views if view not in views and recipe.teaching and recipe.refitting]
        self.teachers = [leading_source(task, view, forms=recipe.forms) for view in unscored]
        if recipe.forms:
            self.teachers += [source for view in unscored for source in _levels(task, view)]

    def of_view(self, view: str) -> list[Term]:
        kind, source = self.task.views[view].kind, leading_source(self.task, view, forms=self.recipe.forms)
        if kind is Kind.MATRIX:
            found = self._of_matrix(view, source)
        elif kind is Kind.VECTOR:
            found = self.of_table(source)
        else:
            found = self._of_image(view, source)
        deviations = self.recipe.deviations and kind is Kind.MATRIX
        if self.recipe.interaction:
            found.insert(1, InteractionTerm(source, INTERACTION_PRIOR, deviations=deviations))
        if self.recipe.nonlinear and self.recipe.refitting and kind in (Kind.MATRIX, Kind.VOLUME):
            found += self._modulated(source, deviations)
        return found

    def _linear(self, source: Source, methods: dict[str, float], *, deviations: bool = False) -> Term:
        if self.teachers:
            methods = {**methods, terms.DISTILLED: 2 * sum(methods.values())}
        return Term(source, Flat(deviations), methods, teachers=self.teachers)

    def _of_matrix(self, view: str, leading: Source) -> list[Term]:
        alike = _alike_forms(self.task, view) if self.recipe.forms else []
        priors = {key: FORM_PRIOR / len(alike) for key in alike} | {view: 1.0}
        found = []
        for key, prior in priors.items():
            source, methods = Source.of(view, key), {terms.RIDGE: prior, terms.STANDARDISED: prior}
            if source != leading:
                found.append(Term(source, Flat(self.recipe.deviations), methods))
                continue
            if self.recipe.refitting and self.task.outcome.name == "classification":
                methods[terms.HINGE] = prior
            found.append(self._linear(source, methods, deviations=self.recipe.deviations))
        return found

    def of_table(self, source: Source) -> list[Term]:
        methods = {terms.RIDGE: 1.0}
        likelihood = {"classification": terms.LOGISTIC, "survival": terms.COX}.get(self.task.outcome.name)
        if self.recipe.refitting and likelihood:
            methods = {terms.RIDGE: 0.5, likelihood: 1.0}
        found = [self._linear(source, methods)]
        if self.recipe.forms:
            robust = {terms.RIDGE: 1.0, terms.ADAPTIVE: 0.6} if self.recipe.refitting else {terms.RIDGE: 1.0}
            found.append(Term(replace(source, form=f"robust {source.form}".strip()), Robust(), robust))
        if self.recipe.nonlinear:
            found += [Term(source, Steps(), {terms.ADDITIVE: 0.5}), Term(source, Fourier(), {terms.KERNEL: 1.0})]
        if self.recipe.nonlinear and self.recipe.refitting:
            found.append(RelevanceTerm(source, 0.6))
        return found

    def _of_image(self, view: str, leading: Source) -> list[Term]:
        """A picture's code, texture and pixels, or a volume's voxels as they are and blurred."""
        is_picture = self.task.views[view].kind is Kind.IMAGE
        found = [self._linear(leading, {terms.RIDGE: 6} if is_picture else {terms.RIDGE: 3, terms.STANDARDISED: 3})]
        if texture_key(view) in self.task.forms[view]:
            found.append(Term(Source.of(view, texture_key(view)), Flat(), {terms.RIDGE: 2}))
        if self.recipe.forms:
            pooled = Source((view,), (view,), "pixel" if is_picture else "blurred")
            found.append(Term(pooled, Pooled(), {terms.STANDARDISED: 2}))
        return found

    def _modulated(self, source: Source, deviations: bool) -> list[Term]:
        found: list[Term] = []
        for table in self.tables:
            shape = self.task.views[table]
            if shape.size[0] <= MOST_MODULATORS:
                names = shape.names or [f"column {number + 1}" for number in range(shape.size[0])]
                found += [
                    ModulatedTerm(source, MODULATION_PRIOR, deviations=deviations, table=table, column=column)
                    for column in enumerate(names)
                ]
        return found
