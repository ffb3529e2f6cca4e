"""The ``neurobraid`` command. Each command imports its work when it runs, so that ``--help`` is quick."""

import typer

from neurobraid.cli.cohort import cohort
from neurobraid.cli.compare import compare
from neurobraid.cli.demo import demo
from neurobraid.cli.extract import extract
from neurobraid.cli.init import init
from neurobraid.cli.new_plugin import new_plugin
from neurobraid.cli.plugins import plugins
from neurobraid.cli.studies import ANY_KEY, adapt, predict, train
from neurobraid.errors import exiting

app = typer.Typer(
    help="From brain scans and a spreadsheet to a cross-validated result and a MONAI bundle.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo)
app.command()(cohort)
app.command(context_settings=ANY_KEY)(train)
app.command(context_settings=ANY_KEY)(predict)
app.command(context_settings=ANY_KEY)(adapt)
app.command()(compare)
app.command()(init)
app.command()(extract)
app.command()(plugins)
app.command()(new_plugin)


def main() -> None:
    """Run the command. Bad input ends it with one line for each fault."""
    with exiting():
        app()
