"""``neurobraid train``, ``predict`` and ``adapt``."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

import neurobraid
from neurobraid.errors import InputError

ANY_KEY = {"allow_extra_args": True, "ignore_unknown_options": True}
"""These commands take any config key as ``--key value``."""
Output = Annotated[
    Path, typer.Option("--output-dir", "--output_dir", "-o", metavar="DIR", help="Where the results go.")
]
Bundle = Annotated[str, typer.Argument(metavar="BUNDLE", help="A trained bundle, or the run that wrote it.")]
Table = Annotated[str, typer.Argument(metavar="TABLE", help="One row for each visit, with the columns of training.")]


def _find_own_modules() -> None:
    """As under ``python -m monai.bundle``, a ``_target_`` may name a module in the working folder."""
    sys.path.append(str(Path.cwd()))


def _separated(arguments: Sequence[str]) -> tuple[list[Path], dict[str, str]]:
    """The plain arguments, and the text after each ``--key``."""
    from neurobraid.workflows.as_typed import command_line

    takes_a_value = [word.startswith("--") and "=" not in word for word in arguments]
    plain = [
        word
        for word, follows in zip(arguments, [False, *takes_a_value], strict=False)
        if not follows and word[:2] != "--"
    ]
    return [Path(word).expanduser() for word in plain], command_line(arguments)


def train(
    arguments: Annotated[list[str], typer.Argument(metavar="STUDY.yaml...", help="Each is laid over those before it.")],
    output: Annotated[
        Path | None, typer.Option("--output-dir", "--output_dir", "-o", metavar="DIR", help="Where the results go.")
    ] = None,
) -> None:
    """Cross-validate a study, and write its report and bundle. Override any key, as in --epochs 10."""
    from neurobraid.workflows.study_file import study_settings

    _find_own_modules()
    files, words = _separated(arguments)
    settings = study_settings(files, words | ({"output_dir": str(output)} if output else {}))
    study = neurobraid.Study(**settings)
    if study.config.output_dir is None:
        raise InputError("say where the results go, as in -o runs/a.")
    study.run()


def _scoring_arguments(arguments: Sequence[str]) -> tuple[Path, Path, dict[str, object]]:
    from neurobraid.workflows.as_typed import overrides

    _find_own_modules()
    paths, words = _separated(arguments)
    if len(paths) != 2:
        raise InputError(f"give a bundle and a table, and not {len(paths)} paths.")
    return paths[0], paths[1], overrides(words)


def predict(context: typer.Context, bundle: Bundle, table: Table, output: Output) -> None:
    """Score new visits with a trained bundle. With labels, this is an external validation."""
    root, cohort, settings = _scoring_arguments([bundle, table, *context.args])
    neurobraid.load(root).predict(cohort, output, **settings)


def adapt(context: typer.Context, bundle: Bundle, table: Table, output: Output) -> None:
    """Harmonise and recalibrate a trained bundle for one new site, from a few of its people, into a new bundle."""
    root, cohort, settings = _scoring_arguments([bundle, table, *context.args])
    neurobraid.load(root).adapt(cohort, **settings).save(output)
    typer.echo(f"Bundle: {output}")
