"""What a plugin is: one file for each of the four kinds, and what they are given."""

from neurobraid.contracts.component import Component
from neurobraid.contracts.connectome import Connectome
from neurobraid.contracts.fitted import Fitted, Step
from neurobraid.contracts.fold import Fold, Schedule, person_weights
from neurobraid.contracts.form import Form
from neurobraid.contracts.loss import Batch, Loss
from neurobraid.contracts.modality import Context, Found, Kind, Modality
from neurobraid.contracts.model import Facts, Model, Network, Panels
from neurobraid.contracts.plugin import Plugin
from neurobraid.contracts.rows import Rows, chunk_rows, chunks, mean_of, select
from neurobraid.contracts.task import Shape, Task
from neurobraid.dictionary import dictionary_version
from neurobraid.outcomes import Outcome
from neurobraid.outcomes.logistic import fit_logistic

__all__ = [
    "Batch",
    "Component",
    "Connectome",
    "Context",
    "Facts",
    "Fitted",
    "Fold",
    "Form",
    "Found",
    "Kind",
    "Loss",
    "Modality",
    "Model",
    "Network",
    "Outcome",
    "Panels",
    "Plugin",
    "Rows",
    "Schedule",
    "Shape",
    "Step",
    "Task",
    "chunk_rows",
    "chunks",
    "dictionary_version",
    "fit_logistic",
    "mean_of",
    "person_weights",
    "select",
]
