"""The settings and the words that the two stacked models share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, ClassVar, Self

from pydantic import Field, PrivateAttr, model_validator

from neurobraid.contracts import Facts, Kind, Model, Network, Schedule, Task
from neurobraid_plugins.models import citations
from neurobraid_plugins.models.autoencoder import ImageSettings
from neurobraid_plugins.models.closed_form import terms
from neurobraid_plugins.models.closed_form.path import ClosedFormPath
from neurobraid_plugins.models.closed_form.problem import Source
from neurobraid_plugins.models.closed_form.recipe import Recipe, leading_source, stack_groups
from neurobraid_plugins.models.encoded import Encoded
from neurobraid_plugins.models.link import Link
from neurobraid_plugins.models.migration import from_version_1
from neurobraid_plugins.models.multi_view import MultiViewNetwork
from neurobraid_plugins.models.stack import NETWORK, Stack, Training

NONLINEAR = (terms.ADDITIVE, terms.KERNEL, terms.RELEVANCE, terms.INTERACTIONS, terms.VARYING)
SLIGHT_WEIGHT = 0.1
"""A network with less than this share of the stack is not named as what predicts."""
FORMS = {
    "tangent": "Correlations were given to the members as they are, and in the tangent space [@varoquaux2010].",
    "logarithm": "Connectomes of counts were given to the members as they are, and as logarithms.",
    "levels": "Each region's mean was given to the members beside the connectome.",
    "robust": "Columns were given to the members standardised, and on an inverse hyperbolic sine scale.",
    "pixel": "Pictures were given to the members as the encoder's features, and as pixels.",
    "blurred": "Volumes were given to the members as they are, and blurred.",
}
METHOD_CITATIONS = {terms.KERNEL: " [@rahimi2007]", terms.VARYING: " [@hastie1993]"}


class StackedModel(ImageSettings):
    """A published network, stacked with members that are fitted in closed form."""

    version = 2
    accepts = frozenset({Kind.MATRIX, Kind.IMAGE, Kind.VOLUME, Kind.VECTOR})
    tasks = frozenset({"classification", "regression", "survival"})
    uses_forms = True
    citations = citations.STACKED
    architecture: ClassVar[tuple[str, ...]] = ("encoder", "encoder_pixels", "encoder_stages")
    """The settings that decide the shapes of the weights, which ``init_from`` needs equal."""
    paper: ClassVar[str]
    """The key of the network's citation."""

    linear_path: bool = True
    """Stack the network with closed-form members. False leaves the network alone."""
    use_network: bool = True
    """False leaves the closed-form members alone."""
    forms: bool = True
    """Give each view members on its other forms too: tangent, logarithm, regional levels, texture or pixels."""
    nonlinear: bool = True
    """Add kernel and additive members for tables, weights that vary with a column, and a link function for numbers."""
    interaction: bool = True
    """Add products of the leading principal components, where held-out people clearly show an effect of them."""
    refitting: bool = True
    """Add the members that need an inner cross-validation, such as logistic regression and a support vector machine."""
    whole_fold: bool = True
    """Train the network for a fixed number of one-cycle epochs: on inner folds to judge it, then on the whole fold."""
    patience: int | None = Field(None, ge=1)
    """Stop after this many epochs with no better validation loss. It takes the place of ``whole_fold``."""
    learning_rate: float = Field(1e-3, gt=0)
    """Of AdamW, at its peak."""
    weight_decay: float = Field(0.01, ge=0)
    """Of AdamW."""

    _borrows_network: bool = PrivateAttr(False)

    @model_validator(mode="after")
    def _one_part_is_on(self) -> Self:
        if not (self.linear_path or self.use_network):
            raise ValueError('"linear_path" and "use_network" are both false. Switch one on')
        return self

    @abstractmethod
    def own_network(self, task: Task) -> MultiViewNetwork:
        """The paper's network."""

    @abstractmethod
    def network_name(self, facts: Facts) -> str:
        """What that network was in this run, as in "the cross-view graph attention network"."""

    @abstractmethod
    def own_schedule(self) -> Schedule:
        """How that network is trained."""

    @abstractmethod
    def views_read_as_codes(self, task: Task) -> Sequence[str]:
        """The volumes and connectomes that the network needs as vectors. Pictures are always encoded."""

    def recipe(self) -> Recipe:
        """The switches of the closed-form members."""
        return Recipe(self.forms, self.nonlinear, self.interaction, self.refitting)

    @property
    def trains_on_whole_fold(self) -> bool:
        return self.whole_fold and self.patience is None

    def schedule(self) -> Schedule | None:
        return self.own_schedule() if self.use_network and not self._borrows_network else None

    def network(self, task: Task) -> Network:
        textures = self.linear_path and self.forms and self.fixed_encoder
        return Encoded(self, task, tuple(task.views), self._stack, self._coded(task), textures=textures)

    def _coded(self, task: Task) -> Mapping[str, Source]:
        views = self.views_read_as_codes(task) if self.use_network else ()
        return {view: leading_source(task, view, forms=self.forms) for view in views}

    def _stack(self, task: Task) -> Stack:
        views, path = self.scored_on(task), None
        if self.linear_path:
            path = ClosedFormPath(views, stack_groups(task, views, self.recipe()), task.classes)
        key = (type(self), self.model_dump_json(exclude={"linear_path"}), tuple(task.views), views)
        training = Training(self.own_schedule(), self.trains_on_whole_fold, key, self._borrows_network)
        link = Link() if self.linear_path and self.nonlinear and task.outcome.name == "regression" else None
        return Stack(path, self.own_network(task) if self.use_network else None, training, link)

    def ablations(self) -> Mapping[str, Model]:
        if not (self.linear_path and self.use_network):
            return {}
        network = self.model_copy(update={"linear_path": False})
        network._borrows_network = True
        linear = self.model_copy(update={"use_network": False, "nonlinear": False, "interaction": False})
        return {"linear_path": linear, "network": network}

    def for_permutations(self) -> Model:
        return self.model_copy(update={"use_network": False, "refitting": False}) if self.linear_path else self

    def for_confounds(self) -> Model:
        """Nonlinear members find a confound again in the shape of the residuals. The user may still ask for them."""
        unset = ({"nonlinear", "interaction", "deviations"} & type(self).model_fields.keys()) - self.model_fields_set
        return self.model_copy(update=dict.fromkeys(unset, False))

    @classmethod
    def migrate(
        cls, settings: dict[str, Any], state: dict[str, Any], version: int
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        return from_version_1(settings, state)

    def predicts_with(self, facts: Facts) -> str:
        if not self.linear_path:
            return self.network_name(facts)
        weights = _method_weights(facts)
        network = weights.pop(NETWORK, 0)
        nonlinear = sum(weights.pop(method, 0) for method in NONLINEAR)
        parts = {"linear models": sum(weights.values()), "kernel and other nonlinear models": nonlinear}
        parts[self.network_name(facts)] = network
        ranked = sorted(parts.items(), key=lambda part: -part[1])
        named = [f"{name} ({weight:.0%} of the weight)" for name, weight in ranked if weight >= SLIGHT_WEIGHT]
        return f"a stack of {_listed(named)}" if named else "a stack of linear models"

    def methods(self, facts: Facts) -> str:
        sentences = []
        if self.linear_path:
            used = [method + METHOD_CITATIONS.get(method, "") for method in _method_weights(facts) if method != NETWORK]
            if self.use_network:
                used.append(f"{self.network_name(facts)} [@{self.paper}]")
            sentences += [
                f"The model was a stack [@wolpert1992] of these members: {_listed(used or [terms.RIDGE])}.",
                "Penalties were averaged by the likelihood of their held-out scores. The members' weights were fitted "
                "to held-out scores from inside each training fold, under a prior that shrinks them to an average.",
            ]
            sentences += [words for form, words in FORMS.items() if f"weight on the {form} form" in facts]
            if any(facts.get("learned link function", ())):
                sentences.append("A smooth, rising link function from the stack to the number was fitted likewise.")
        else:
            sentences.append(f"The model was {self.network_name(facts)} [@{self.paper}].")
        if self.use_network:
            size = self.own_schedule().batch_size
            batches = f"batches of {size}" if size else "all visits in one batch"
            rate = "peak learning rate" if self.trains_on_whole_fold else "learning rate"
            sentences += [
                self._training_sentence(facts),
                f"Its recipe had {batches}, a weight decay of {self.weight_decay:g}, "
                f"and a {rate} of {self.learning_rate:g}.",
            ]
        return " ".join(sentences)

    def _training_sentence(self, facts: Facts) -> str:
        epochs = f"{fmean(facts['epochs']):.0f} epochs" if facts.get("epochs") else "a fixed number of epochs"
        if self.trains_on_whole_fold:
            return (
                f"The network was trained for {epochs}: first on inner folds, for its held-out scores, and then on "
                "the whole training fold."
            )
        if self.patience is None:
            return f"The network was trained for {epochs}, without the training fold's validation people."
        return f"The network was stopped early on validation people from the training fold, after {epochs} on average."

    def cautions(self, facts: Facts) -> Sequence[str]:
        weight = _method_weights(facts).get(NETWORK)
        if weight is None or weight >= SLIGHT_WEIGHT:
            return ()
        return (
            f"The neural network had only {weight:.0%} of the stack's weight. The result is that of the other members, "
            "and the network's attention and embeddings do not explain it.",
        )


def _method_weights(facts: Facts) -> dict[str, float]:
    """Each method's mean share of the stack. A fold that left it out counts as 0."""
    found = {name.removeprefix("weight of "): values for name, values in facts.items() if name.startswith("weight of ")}
    folds = max(map(len, found.values()), default=1)
    return {method: sum(values) / folds for method, values in found.items()}


def _listed(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else words[0]
