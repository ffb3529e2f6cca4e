"""The built-in models."""

from collections.abc import Mapping

from neurobraid.contracts import Model
from neurobraid.hookspecs import hookimpl
from neurobraid_plugins.models.baselines.estimators import Logistic, Svm, Xgboost
from neurobraid_plugins.models.baselines.linear import Covariates, Linear
from neurobraid_plugins.models.baselines.neural import Bert, Cnn, GraphNetwork
from neurobraid_plugins.models.cross_view_gat import CrossViewGat
from neurobraid_plugins.models.custom import Custom
from neurobraid_plugins.models.mx_arm import MxArm


@hookimpl
def neurobraid_models() -> Mapping[str, type[Model]]:
    """By the name that a study uses."""
    return {
        "mx_arm": MxArm,
        "cross_view_gat": CrossViewGat,
        "custom": Custom,
        "linear": Linear,
        "covariates": Covariates,
        "svm": Svm,
        "logistic": Logistic,
        "xgboost": Xgboost,
        "bert": Bert,
        "graph_network": GraphNetwork,
        "cnn": Cnn,
    }
