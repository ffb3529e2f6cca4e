"""What the four kinds of plugin share: typed settings."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from neurobraid.errors import InputError, choices


def _plain(given: Any) -> Any:
    """A NumPy number or array, or a pandas Series or Index, as Python's own number or list."""
    return given.tolist() if hasattr(given, "tolist") else given


def one_or_more(given: Any) -> Any:
    """For a setting that is a list: one item alone stands for a list of one. Paths become text."""
    given = _plain(given)
    items = given if isinstance(given, list | tuple | range) else [given]
    return [str(item) if isinstance(item, Path) else _plain(item) for item in items]


class Settings(BaseModel):
    """Keyword-only settings. Each is an annotated class attribute, described by the string below it."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @field_validator("*", mode="wrap")
    @classmethod
    def _a_switch_is_no_number(cls, given: Any, convert: Any, _: ValidationInfo) -> Any:
        given = _plain(given)
        value = convert(given)
        if isinstance(given, bool) and type(value) in (int, float):
            raise ValueError("it should be a number")
        return value

    @classmethod
    def configure(cls, settings: Mapping[str, Any], siblings: Iterable[str] = ()) -> Self:
        """Build from a user's settings. Each unknown name or wrong type gives one line of an InputError."""
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            lines: dict[object, str] = {}
            keys = {field.alias or name: field for name, field in cls.model_fields.items()}
            for fault in error.errors():
                key = fault["loc"][0] if fault["loc"] else None
                reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should").rstrip(".")
                if fault["type"] == "extra_forbidden" and len(fault["loc"]) == 1:
                    line = f'unknown key "{key}". {choices(key, [*keys, *siblings])}'
                elif fault["type"] == "missing" and len(fault["loc"]) == 1:
                    line = f'"{key}" is needed. {keys[str(key)].description or ""}'.rstrip()
                elif key is None:
                    line = f"{reason}."
                else:
                    line = f'"{key}" is {settings[str(key)]!r:.200}, but {reason[0].lower()}{reason[1:]}.'
                lines.setdefault(key, line)
            raise InputError(*lines.values()) from None


class Plugin(Settings):
    """A plugin's class holds its settings, and its docstring describes it to users."""

    version: ClassVar[int] = 1
    """Raise it whenever the same input and settings give another result: it is part of the cache's key."""
    citations: ClassVar[Mapping[str, str]] = {}
    """BibTeX entries by key, for the plugin's methods text."""

    @classmethod
    def migrate(
        cls, settings: dict[str, Any], state: dict[str, Any], version: int
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Turn what an older ``version`` stored in a bundle into today's settings and state.

        For a model, ``state`` is its network's ``state_dict()``. For other plugins it is empty.
        """
        return settings, state
