"""The rules that all four kinds of plugin keep, and how a broken rule is reported."""

import json
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor

from neurobraid.contracts import Plugin
from neurobraid.errors import input_error
from neurobraid.host import declaration_flaws

P = TypeVar("P", bound=Plugin)
T = TypeVar("T")


class ContractError(AssertionError):
    """A plugin breaks its contract. The message says what to change."""


def require(kept: object, advice: str) -> None:
    """Raise ContractError with the advice unless the rule is ``kept``."""
    if not kept:
        raise ContractError(advice)


@contextmanager
def attempting(what: str, advice: str) -> Iterator[None]:
    """Report any exception from the plugin's code as a broken rule, with its traceback attached."""
    try:
        yield
    except ContractError:
        raise
    except Exception as error:
        cause = root_cause(error)
        raise ContractError(f"{what} raised {type(cause).__name__}: {str(cause).rstrip('.')}. {advice}") from error


def root_cause(error: BaseException) -> BaseException:
    """What a transform raised, without the wrapping that MONAI adds."""
    while input_error(error) is not error and isinstance(error, RuntimeError) and error.__cause__:
        error = error.__cause__
    return error


def same(first: Tensor, second: Tensor, tolerance: float = 1e-5) -> bool:
    """Equal to within a share of the largest value, with NaN in the same places."""
    first, second = (values.detach().as_subclass(Tensor).double() for values in (first, second))
    slack = tolerance * float(first.nan_to_num().abs().max()) if first.numel() else 0.0
    return first.shape == second.shape and torch.allclose(first, second, rtol=0, atol=slack, equal_nan=True)


def described(value: Any) -> str:
    """A value's type, or a tensor's type and shape, for a message."""
    return f"{value.dtype} of shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__


def sent_to_a_worker(thing: T, what: str) -> T:
    """A copy through pickle. Raises ContractError if there can be none."""
    advice = "Workers need a copy: use module-level classes and functions, methods or functools.partial, not lambdas."
    with attempting(f"Pickling {what}", advice):
        return pickle.loads(pickle.dumps(thing))


def check_plugin(plugin: P | type[P], contract: type[P]) -> P:
    """The plugin, with default settings if a class was given."""
    cls = plugin if isinstance(plugin, type) else type(plugin)
    name = cls.__name__
    require(issubclass(cls, contract), f"{name} should be a subclass of neurobraid.contracts.{contract.__name__}.")
    flaws = declaration_flaws(contract, cls)
    require(not flaws, " ".join(flaws))
    require(cls.__doc__, f"{name} has no docstring. Write one: `neurobraid plugins` shows it to users.")
    with attempting(f"{name}()", "Pass an instance if a setting has no default."):
        instance = plugin() if isinstance(plugin, type) else plugin
    advice = "A trained bundle stores them as JSON: use numbers, text, booleans, lists and mappings."
    with attempting("Saving and loading the settings", advice):
        restored = cls.configure(json.loads(json.dumps(instance.model_dump(mode="json"))))
        require(restored.model_dump() == instance.model_dump(), f"The settings change when saved and loaded. {advice}")
    return sent_to_a_worker(instance, name)
