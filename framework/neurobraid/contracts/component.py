"""A MONAI component that stays config, so that it can key the cache, reach a worker and go into a bundle."""

import inspect
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, RootModel, ValidationError, field_validator

from neurobraid.errors import InputError, root_cause

CONTEXT = "_context_"
"""In a component: the other keys of its config file that it refers to."""


class Component(RootModel[dict[str, Any]]):
    """A mapping with a ``_target_``. An importable class, or a ``functools.partial`` of one, is turned into that.

    >>> Component({"_target_": "torch.nn.Linear", "_mode_": "callable", "in_features": 3}).build(out_features=2)
    Linear(in_features=3, out_features=2, bias=True)
    """

    @field_validator("root", mode="before")
    @classmethod
    def _as_config(cls, given: Any) -> Any:
        target, keywords = (given.func, given.keywords) if isinstance(given, partial) else (given, {})
        if isinstance(given, partial) and given.args:
            raise ValueError("its arguments should be given by name, so that a bundle can store them")
        if (inspect.isclass(target) or inspect.isfunction(target)) and "<" not in target.__qualname__:
            given = {"_target_": f"{target.__module__}.{target.__qualname__}", "_mode_": "callable", **keywords}
        if not isinstance(given, Mapping) or not isinstance(given.get("_target_"), str):
            raise ValueError('it should be config with a "_target_", so that a bundle can store it')
        try:
            return json.loads(json.dumps(dict(given)))
        except TypeError:
            raise ValueError('its arguments should be plain values, config or "$" expressions') from None

    def __hash__(self) -> int:
        return hash(json.dumps(self.root, sort_keys=True))

    def refers_to(self, names: Iterable[str]) -> bool:
        """Whether it has a reference such as ``@network`` to any of these names."""
        return not set(re.findall(r"@(\w+)", json.dumps(self.root))).isdisjoint(names)

    def build(self, *arguments: Any, references: Mapping[str, Any] | None = None, **defaults: Any) -> Any:
        """A new object.

        Args:
            arguments: Its first arguments.
            references: Objects that its config can refer to by name, as in ``@network``.
            defaults: For those of its own arguments that the config leaves out.

        Raises:
            InputError: With the cause, if MONAI cannot make it.
        """
        with self._explaining():
            factory = self._resolved("callable", references)
            accepted = inspect.signature(factory).parameters if defaults else {}
            filled = {key: value for key, value in defaults.items() if key in accepted and key not in self.root}
            return factory(*arguments, **filled)

    def made(self, references: Mapping[str, Any] | None = None) -> Any:
        """A new object, as MONAI makes it under the config's own ``_mode_``. None if it is ``_disabled_``."""
        with self._explaining():
            return self._resolved(self.root.get("_mode_", "default"), references)

    def _resolved(self, mode: str, references: Mapping[str, Any] | None) -> Any:
        from monai.bundle import ConfigParser

        config: dict[str, Any] = deepcopy(self.root) | {"_mode_": mode}
        context = {**config.pop(CONTEXT, {}), **(references or {})}
        return ConfigParser({**context, "_component_": config}).get_parsed_content("_component_")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise InputError(
                f'"{self.root["_target_"]}" cannot be made: {root_cause(error)}. '
                'Check its "_target_" and its arguments.'
            ) from None


def _config_or_object(given: Any) -> Any:
    if isinstance(given, Mapping | str):
        try:
            return Component.model_validate(given)
        except ValidationError as error:
            raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
    if not (isinstance(given, Component) or callable(given) or hasattr(given, "attach")):
        raise ValueError('it should be config with a "_target_"')
    return given


Wired = Annotated[Any, BeforeValidator(_config_or_object)]
"""A setting that no bundle stores, so that from Python it may be the object itself in place of a Component."""


def made(wired: Any, references: Mapping[str, Any] | None = None) -> Any:
    """The object that a ``Wired`` setting stands for."""
    return wired.made(references) if isinstance(wired, Component) else wired
