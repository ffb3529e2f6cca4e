"""``neurobraid new-plugin``: a package that works as it is written, to be changed into your own."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from neurobraid.errors import InputError
from neurobraid.files import write_text

TAKEN = ("plugins", "subject", "label", "visit", "age", "covariates", "ablations")
"""The first would shadow the built-in plugins' package. The others mean something else in a table or a study."""


class _PluginKind(StrEnum):
    MODALITY = "modality"
    CONNECTOME = "connectome"
    MODEL = "model"
    LOSS = "loss"


def new_plugin(
    name: Annotated[str, typer.Argument(help="What study files will call the plugin, such as qsm.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    kind: Annotated[_PluginKind, typer.Option(help="What the plugin adds.")] = _PluginKind.MODALITY,
) -> None:
    """Write an installable plugin, with tests and a study that uses it."""
    from importlib.metadata import version

    from jinja2 import Environment, PackageLoader, StrictUndefined

    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([_-][A-Za-z0-9]+)*", name):
        raise InputError(f'"{name}" cannot name a plugin. Start with a letter, and use letters, digits, _ and -.')
    if folder.exists() and (not folder.is_dir() or any(path.name != ".git" for path in folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Choose a new one.")
    words = re.split("[_-]", name.lower())
    distribution, module = "-".join(["neurobraid", *words]), "_".join(["neurobraid", *words])
    _check_free(name, kind, distribution)
    templates = Environment(
        loader=PackageLoader(__package__, "scaffold"),
        undefined=StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    templates.globals.update(
        name=name,
        kind=kind.value,
        distribution=distribution,
        module=module,
        cls="".join(map(str.capitalize, [*words, kind])),
        release=version("neurobraid"),
    )
    for template, target in {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        "gitignore": ".gitignore",
        "study.yaml": "study.yaml",
        "example.py": "example.py",
        f"{kind}.py": f"src/{module}/__init__.py",
        "tests.py": f"tests/test_{module}.py",
    }.items():
        write_text(folder / target, templates.get_template(f"{template}.jinja").render())
    typer.echo(
        f'Wrote the {kind} "{name}". Its code is {folder / "src" / module / "__init__.py"}.\n'
        f'In {folder}, run:\n  pip install -e ".[test]"\n  pytest\nREADME.md shows how to train with it.'
    )


def _check_free(name: str, kind: _PluginKind, distribution: str) -> None:
    from neurobraid.host import installed

    if name.lower() in TAKEN:
        raise InputError(f'"{name}" is a reserved name. Choose another.')
    for offer in installed().offers:
        if (offer.kind, offer.name) == (kind, name) and offer.distribution != distribution:
            raise InputError(f'{offer.distribution} already offers a {kind} called "{name}". Choose another name.')
        if offer.distribution == distribution and offer.kind != kind:
            raise InputError(
                f'installing this would replace {distribution}, which offers the {offer.kind} "{offer.name}". '
                f"Add the {kind} to that package, or choose another name."
            )
