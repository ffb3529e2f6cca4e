"""``neurobraid plugins``: what is installed, and how to use one plugin."""

from __future__ import annotations

import inspect
import json
import textwrap
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union, get_args, get_origin

import typer

from neurobraid.errors import InputError, choices

if TYPE_CHECKING:
    from neurobraid.host import Host, Offer

HEADINGS = {"modality": "Modalities", "connectome": "Connectomes", "model": "Models", "loss": "Losses"}
TYPES = {bool: "true or false", int: "whole number", float: "number", str: "text", NoneType: "null"}
BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


def plugins(
    name: Annotated[str | None, typer.Argument(help="Show this plugin's description and settings.")] = None,
) -> None:
    """List the installed plugins, or describe one."""
    from neurobraid.host import installed

    host = installed()
    offers = [offer for offer in host.offers if offer.name == name]
    if name is None:
        typer.echo("\n".join(_listing(host)))
    elif offers:
        typer.echo("\n\n".join("\n".join(_description(offer)) for offer in offers))
    for problem in (*host.faults, *host.clashes.values()):
        typer.echo(f"warning: {problem}", err=True)
    if name is not None and not offers:
        raise InputError(f'no plugin is called "{name}". {choices(name, (offer.name for offer in host.offers))}')


def _listing(host: Host) -> Iterator[str]:
    origins = {offer: f"{offer.distribution} {offer.release}" for offer in host.offers}
    names_width = max((len(offer.name) for offer in origins), default=0)
    origins_width = max(map(len, origins.values()), default=0)
    for kind, heading in HEADINGS.items():
        yield heading
        for offer in sorted((offer for offer in origins if offer.kind == kind), key=lambda offer: offer.name):
            summary = " ".join(_docstring(offer).split("\n\n")[0].split())
            yield f"  {offer.name:{names_width}}  {origins[offer]:{origins_width}}  {summary}".rstrip()
        yield ""
    yield "For a plugin's settings, run: neurobraid plugins NAME"


def _docstring(offer: Offer) -> str:
    return inspect.cleandoc(offer.plugin.__doc__ or "").replace("``", "`")


def _description(offer: Offer) -> Iterator[str]:
    plugin = offer.plugin
    yield f"{offer.name}: a {offer.kind} from {offer.distribution} {offer.release}\n"
    yield f"{_docstring(offer) or 'It has no description.'}\n"
    for declared in sorted(offer.contract.__class_vars__):
        if declared != "citations" and (value := getattr(plugin, declared)):
            shown = ", ".join(sorted(map(str, value))) if isinstance(value, tuple | frozenset | set) else value
            yield f"{declared.replace('_', ' ').capitalize()}: {'yes' if shown is True else shown}"
    yield "\nSettings" if plugin.model_fields else "\nIt has no settings."
    for key, field in plugin.model_fields.items():
        bounds = [
            f"{words} {getattr(rule, bound)}"
            for rule in field.metadata
            for bound, words in BOUNDS.items()
            if getattr(rule, bound, None) is not None
        ]
        default = "needed"
        if not field.is_required():
            default = json.dumps(field.get_default(call_default_factory=True, validated_data={}), default=str)
        yield f"  {key}: {default}  ({', '.join([_in_words(field.annotation), *bounds])})"
        text = " ".join((field.description or "").replace("``", "`").split())
        yield from textwrap.wrap(text, 100, initial_indent=" " * 6, subsequent_indent=" " * 6)


def _in_words(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return " or ".join(map(str, arguments))
    if origin in (Union, UnionType):
        return " or ".join(map(_in_words, arguments))
    if origin is Annotated:
        return _in_words(arguments[0])
    if origin is not None:
        return "mapping" if hasattr(origin, "keys") else "list"
    return TYPES.get(annotation, getattr(annotation, "__name__", str(annotation)))
