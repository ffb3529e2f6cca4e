"""Ridge and Cox baselines, and the settings that all baselines without gradient steps share."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from neurobraid.contracts import Facts, Kind, Model, Network, Task
from neurobraid.errors import InputError, choices
from neurobraid_plugins.models.autoencoder import ImageSettings
from neurobraid_plugins.models.closed_form.path import ClosedFormPath
from neurobraid_plugins.models.closed_form.recipe import baseline_groups
from neurobraid_plugins.models.encoded import ENCODER_SETTINGS, Encoded
from neurobraid_plugins.models.migration import path_from_version_1


class VectorBaseline(ImageSettings):
    """It sees pictures through the same encoder as the study's own model, and all other views as they are."""

    accepts = frozenset({Kind.MATRIX, Kind.IMAGE, Kind.VOLUME, Kind.VECTOR})
    tasks = frozenset({"classification", "regression", "survival"})
    inherits = ENCODER_SETTINGS

    views: tuple[str, ...] | None = None
    """The views to use, together. By default, all that suit."""
    kind: Kind | None = None
    """Use only the views of this kind, such as vector."""

    @abstractmethod
    def on_vectors(self, task: Task) -> Network:
        """The network behind the encoder, for a task that holds the scored views alone."""

    def scored_on(self, task: Task) -> tuple[str, ...]:
        for view in self.views or ():
            if view not in task.views:
                raise InputError(f'there is no view "{view}". {choices(view, task.views)}')
        views = tuple(view for view in self.views or task.views if self.kind in (None, task.views[view].kind))
        if not views:
            raise InputError(f"it needs a view of the kind {self.kind}, and there is none. Take this row out.")
        return views

    def schedule(self) -> None:
        return None

    def network(self, task: Task) -> Network:
        return Encoded(self, task, self.scored_on(task), self.on_vectors)

    def rows_with(self, task: Task, chosen: Mapping[str, tuple[str, ...]]) -> Mapping[str, Model]:
        """A row for each of these choices of views and one for all, unless the settings have chosen the views."""
        if self.views or self.kind or len(task.views) == 1:
            return {"": self}
        fewer = {name: views for name, views in chosen.items() if 0 < len(views) < len(task.views)}
        return {**{name: self.model_copy(update={"views": views}) for name, views in fewer.items()}, "all_views": self}


def main_choice(task: Task) -> dict[str, tuple[str, ...]]:
    """The study's main views, by the name of their row."""
    return {task.main_views[0] if len(task.main_views) == 1 else "main_views": task.main_views}


class Linear(VectorBaseline):
    """A linear model, averaged over ridge penalties by their fit to held-out people.

    It is class-balanced ridge regression for classes, ridge regression for a number, and Cox regression for survival.
    """

    version = 2

    def on_vectors(self, task: Task) -> Network:
        return ClosedFormPath(tuple(task.views), baseline_groups(task, tuple(task.views)), task.classes)

    def rows(self, task: Task) -> Mapping[str, Model]:
        return self.rows_with(task, {**{view: (view,) for view in task.views}, **main_choice(task)})

    def predicts_with(self, facts: Facts) -> str:
        return "a penalised linear model"

    def methods(self, facts: Facts) -> str:
        return (
            "The model was linear in each view, with an L2 penalty. Penalties were averaged by the likelihood of their "
            "held-out scores inside each training fold."
        )

    @classmethod
    def migrate(
        cls, settings: dict[str, Any], state: dict[str, Any], version: int
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        return settings, path_from_version_1(state, "behind.", interaction=False)


class Covariates(Linear):
    """A linear model with a ridge penalty on the covariates alone: what can be known without a scan."""

    on_covariates = True
