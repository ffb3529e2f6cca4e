"""A page is one offline HTML file, made from a template. Whatever is put into it is escaped."""

from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from neurobraid.files import write_text
from neurobraid.results import wording


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("neurobraid.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name in ("brief", "counted", "fixed", "interval", "listed", "p_value", "percent"):
        environment.filters[name] = getattr(wording, name)
    environment.globals["version"] = version("neurobraid")
    return environment


def write_page(path: Path, template: str, **values: Any) -> None:
    write_text(path, _environment().get_template(template).render(values))
