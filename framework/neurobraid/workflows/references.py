"""MONAI's references and expressions in a config. Users' own text stays text, and components stay config."""

import re
from collections.abc import Collection, Mapping
from copy import deepcopy
from typing import Any

from monai.bundle import ConfigParser

from neurobraid.contracts.component import CONTEXT
from neurobraid.errors import InputError
from neurobraid.workflows import as_typed

MONAI_KEYS = {
    *("_meta_", "imports", "initialize", "run", "finalize", "bundle_root"),
    *("network_def", "dataset", "inferer", "evaluator"),
    *("save_execute_config", "is_not_rank0"),
}
"""Those that MONAI itself uses, or adds for ``--tracking``."""
STUDY = "study"
"""The key of the component that wires a training config's keys to ``neurobraid.Study``."""
TRANSFORMS = re.compile(r"views::[^:]+::(transform|augment)(::\d+)?")
"""The places in a config that hold MONAI transforms."""
EXPONENT = re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+")
"""YAML reads ``1e-3`` as text."""


def settings_of(config: Mapping[str, Any], known: Collection[str], words: Mapping[str, str]) -> dict[str, Any]:
    """The keys for a study or a scoring run.

    Args:
        config: A whole config.
        known: The keys that the caller takes. Any other that some key refers to is a helper, and is left out.
        words: The command line's overrides, as they were typed.

    Raises:
        InputError: If MONAI cannot resolve a reference.
    """
    used: set[str] = set()
    config = dict(config)
    wiring = config.pop(STUDY, {})
    config |= {key: value for key, value in wiring.items() if value != f"@{key}" and key != "_target_"}

    def resolved(value: Any, path: str) -> Any:
        if isinstance(value, str):
            value = as_typed.structure(value, path, words)
        if isinstance(value, str) and value.startswith(("$", "@")) and TRANSFORMS.fullmatch(path):
            value = {"_target_": "Compose", "transforms": value}  # Resolved now, it could not go into a bundle.
        if isinstance(value, Mapping) and "_target_" in value:
            context = _context(value, config)
            used.update(context)
            return _with_numbers(value) | ({CONTEXT: context} if context else {})
        if isinstance(value, Mapping):
            return {str(key): resolved(item, f"{path}::{key}") for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [resolved(item, f"{path}::{index}") for index, item in enumerate(value)]
        # Only text that refers to another key goes to MONAI, so a class called "$1+1" or "@x" stays text.
        if not isinstance(value, str):
            return value
        is_function = value.startswith("$") and path.split("::")[0] in ("handlers", "optimizer", "lr_scheduler")
        if not is_function and not _referred(value, config) - {path}:
            return value
        context = _context(value, config)
        used.update(context)
        try:
            # A plain reference to a list or a mapping stays config, and so do the components in it.
            target = ConfigParser(dict(config)).get(value[1:]) if value.startswith("@") else None
            if isinstance(target, Mapping | list) and f"::{value[1:]}::" not in f"::{path}::":
                return resolved(target, f"{path}::{value[1:]}")
            return ConfigParser({**deepcopy(context), "_value_": value}).get_parsed_content("_value_")
        except (KeyError, ValueError, SyntaxError, RuntimeError):
            raise InputError(
                f'"{path}" is {value!r}, which refers to another key, and MONAI cannot resolve it. '
                "Correct it, or put a space before it if it is a name."
            ) from None

    settings = {str(key): resolved(value, str(key)) for key, value in config.items() if key not in MONAI_KEYS}
    for key in MONAI_KEYS & config.keys():
        used.update(_context(config[key], config))
    return {key: value for key, value in settings.items() if key in known or key not in used}


def _referred(value: Any, config: Mapping[str, Any]) -> set[str]:
    """The top-level keys that a value refers to."""
    if isinstance(value, Mapping | list | tuple):
        items = value.values() if isinstance(value, Mapping) else value
        return set().union(*(_referred(item, config) for item in items))
    if isinstance(value, str) and value.startswith(("$", "@")):
        return set(re.findall(r"@(\w+)", value)) & config.keys()
    return set()


def _context(value: Any, config: Mapping[str, Any]) -> dict[str, Any]:
    """The part of the config that MONAI needs to resolve the value."""
    context: dict[str, Any] = {}
    wanted = _referred(value, config)
    while wanted:
        context |= {key: _with_numbers(config[key]) for key in sorted(wanted)}
        wanted = _referred(list(context.values()), config) - context.keys()
    if config.get("imports") and "$" in repr([value, context]):
        context["imports"] = config["imports"]
    return context


def _with_numbers(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_numbers(item) for item in value]
    return float(value) if isinstance(value, str) and EXPONENT.fullmatch(value) else value
