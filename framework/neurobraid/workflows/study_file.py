"""Study files and overrides for the ``neurobraid`` command, which mean what they mean to ``monai.bundle run``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from neurobraid.errors import InputError, located
from neurobraid.study.config import StudyConfig
from neurobraid.study.recipes import with_defaults
from neurobraid.tables import decode
from neurobraid.workflows import as_typed
from neurobraid.workflows.references import settings_of


def study_settings(files: Sequence[Path], words: Mapping[str, str]) -> dict[str, Any]:
    """The keys of the files, each laid over those before it, and of the overrides.

    Raises:
        InputError: If a file is absent, or is no YAML or JSON mapping.
    """
    config = with_defaults(*map(_read, files), as_typed.overrides(words))
    return settings_of(config, StudyConfig.model_fields, {})


def _read(path: Path) -> dict[str, Any]:
    with located(str(path)):
        if not path.is_file():
            raise InputError("there is no such file. Check the path.")
        text = decode(path.read_bytes()).replace("\u00a0", " ")
        try:
            config = yaml.safe_load(text)
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            where = f"line {mark.line + 1}" if mark else "it"
            problem = getattr(error, "problem", None) or "it holds a character that YAML does not allow"
            raise InputError(f"{where} is not valid YAML: {problem}. Check its indentation and quotes.") from None
        if not isinstance(config, dict):
            raise InputError('it should hold keys and values, such as "cohort: cohort.csv". Give a study file.')
        return config | as_typed.from_files(config, [text])
