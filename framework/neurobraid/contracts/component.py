"""A MONAI component that stays config, so that it can key the cache, reach a worker and go into a bundle."""

import inspect
import json
from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import Any

from pydantic import RootModel, field_validator

from neurobraid.errors import InputError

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

    def build(self, *arguments: Any, **defaults: Any) -> Any:
        """A new object. ``arguments`` come first, and ``defaults`` fill those of its own that the config leaves out.

        Raises InputError, with the cause, if MONAI cannot make it.
        """
        from monai.bundle import ConfigParser

        config = deepcopy(self.root) | {"_mode_": "callable"}
        parser = ConfigParser({**config.pop(CONTEXT, {}), "_component_": config})
        try:
            factory = parser.get_parsed_content("_component_")
            if factory is None:  # It is _disabled_.
                return None
            accepted = inspect.signature(factory).parameters if defaults else {}
            filled = {key: value for key, value in defaults.items() if key in accepted and key not in config}
            return factory(*arguments, **filled)
        except Exception as error:
            while error.__cause__ is not None and isinstance(error.__cause__, Exception):
                error = error.__cause__
            raise InputError(
                f'"{config["_target_"]}" cannot be made: {type(error).__name__}: {str(error).rstrip(".")}. '
                'Check its "_target_" and its arguments.'
            ) from None
