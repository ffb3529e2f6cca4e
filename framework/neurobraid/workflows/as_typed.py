"""Config values as the user typed them.

MONAI's command line reads ``2024_01`` as a number, cuts at ``#``, and leaves ``[sub-01, sub-02]`` and ``null`` as text.
Its YAML reads the subject ``010`` as 8. Its parser turns each ``#`` in any text into ``::``.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import yaml
from fire.parser import DefaultParseValue

from neurobraid.errors import InputError

LISTS = frozenset({"exclude", "covariates", "confounds", "preserve", "main_view", "atlas"})
COLUMNS = frozenset({"subject", "label", "event", "site"})
NAMES = LISTS | COLUMNS | {"cohort", "output_dir", "cache_dir", "dataset_dir", "init_from", "positive", "title"}
"""The keys that hold the user's own names, whatever these look like."""


def command_line(arguments: Sequence[str]) -> dict[str, str]:
    """The text after each ``--key``.

    >>> command_line(["run", "--output-dir", "2024_01", "--seed=3"])
    {'output_dir': '2024_01', 'seed': '3'}
    """
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]
    pairs = [(flag[2:].partition("::"), text) for flag, text in pairwise([*words, "--"]) if flag[:2] == "--"]
    return {
        key.replace("-", "_") + colons + rest: "true" if text[:2] == "--" else text
        for (key, colons, rest), text in pairs
    }


def overrides(words: Mapping[str, str]) -> dict[str, Any]:
    """Values as a study file would give them, but names stay as they were typed.

    >>> overrides({"exclude": "[007, a#b]", "output_dir": "2024_01", "model::dropout": "0.2"})
    {'exclude': ['007', 'a#b'], 'output_dir': '2024_01', 'model::dropout': 0.2}
    """
    values: dict[str, Any] = {}
    for key, text in words.items():
        try:
            if key not in NAMES or (text == "null" and key != "positive"):
                values[key] = yaml.safe_load(text) if text[:1] not in ("@", "$", "#", "%") else text
            else:
                values[key] = yaml.load(text, yaml.BaseLoader) if key in LISTS and text[:1] == "[" else text
        except yaml.YAMLError:
            raise InputError(f"--{key} is {text!r}, which cannot be read. Write a list as [a, b].") from None
    return values


def with_hashes(value: Any, sources: Sequence[str]) -> Any:
    """Each ``::`` is a ``#`` again, unless one of the sources spells the text so."""
    if isinstance(value, Mapping):
        return {key: with_hashes(item, sources) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(with_hashes(item, sources) for item in value)
    if isinstance(value, str) and "::" in value and not any(value in source for source in sources):
        return value.replace("::", "#")
    return value


def from_words(config: Mapping[str, Any], words: Mapping[str, str]) -> dict[str, Any]:
    """The names that MONAI's command line has read as something else."""
    typed = {}
    for key in NAMES & words.keys():
        text = words[key]
        if config.get(key, ...) != DefaultParseValue(text) or text[:1] in "'\"(":
            continue
        if key in LISTS and text[:1] == "[":
            with suppress(yaml.YAMLError):
                typed[key] = yaml.load(text, yaml.BaseLoader)
        elif text != "None" or key == "positive":
            typed[key] = text
    return typed


def from_files(config: Mapping[str, Any], texts: Iterable[str]) -> dict[str, Any]:
    """The names that these YAML files give the config, as text."""
    typed: dict[str, Any] = {}
    for text in texts:
        parsed, plain = yaml.safe_load(text), yaml.load(text, yaml.BaseLoader)
        typed |= {key: plain[key] for key in NAMES & set(plain) if parsed[key] == config.get(key) is not None}
    return typed


def structure(text: str, path: str, words: Mapping[str, str]) -> Any:
    """The list, mapping or null that the text of this nested key stands for, or else the text."""
    key = path.split("::")[0]
    if text == "null" and key != "positive" and path.rpartition("::")[0] not in LISTS:
        return None
    if text[:1] in "[{" and key not in NAMES - {"main_view", "atlas"} and text in words.values():
        with suppress(yaml.YAMLError):
            return yaml.safe_load(text)
    return text
