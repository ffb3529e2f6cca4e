"""Finds plugins through entry points, and keeps a broken one from stopping work that does not need it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from inspect import formatannotation, get_annotations
from typing import Any, TypeVar, get_args

import pluggy
from pydantic import TypeAdapter, ValidationError

from neurobraid import hookspecs
from neurobraid.contracts import Connectome, Loss, Modality, Model, Plugin
from neurobraid.errors import InputError, choices, located

P = TypeVar("P", bound=Plugin)

HOOKS: Mapping[type[Plugin], str] = {
    Modality: "neurobraid_modalities",
    Connectome: "neurobraid_connectomes",
    Model: "neurobraid_models",
    Loss: "neurobraid_losses",
}


@dataclass(frozen=True)
class Offer:
    """One plugin class, and the distribution that offers it."""

    contract: type[Plugin]
    name: str
    plugin: type[Plugin]
    distribution: str
    release: str

    @property
    def kind(self) -> str:
        return self.contract.__name__.lower()


class Host:
    """The plugins that some entry points offer. ``installed()`` gives the one for this environment."""

    def __init__(self, points: Iterable[EntryPoint]) -> None:
        self.offers: list[Offer] = []
        self.faults: list[str] = []
        """One line for each entry point that could not be used."""
        for point in points:
            distribution, release = (point.dist.name, point.dist.version) if point.dist else (point.name, "")
            try:
                self.offers += [Offer(*found, distribution, release) for found in _load(point)]
            except (Exception, SystemExit) as error:
                cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
                self.faults.append(
                    f'the distribution "{distribution}" ({point.value}) could not be loaded: '
                    f"{' '.join(cause.split()).rstrip('.')}. Repair it, or run: pip uninstall {distribution}"
                )

    @property
    def clashes(self) -> dict[tuple[type[Plugin], str], str]:
        """One line for each name that is offered twice."""
        rivals = defaultdict(list)
        for offer in self.offers:
            rivals[offer.contract, offer.name].append(offer.distribution)
        return {
            (contract, name): f'the {contract.__name__.lower()} "{name}" is offered by both '
            f"{' and '.join(sorted(distributions))}. Uninstall one of them, or rename its plugin."
            for (contract, name), distributions in rivals.items()
            if len(distributions) > 1
        }

    def offered(self, contract: type[Plugin]) -> dict[str, Offer]:
        return {offer.name: offer for offer in self.offers if offer.contract is contract}

    def offer(self, contract: type[Plugin], name: str) -> Offer:
        offered = self.offered(contract)
        if clash := self.clashes.get((contract, name)):
            raise InputError(clash)
        if name not in offered:
            hints = "".join(f" It may be missing because {fault}" for fault in self.faults)
            raise InputError(f'no {contract.__name__.lower()} is called "{name}". {choices(name, offered)}{hints}')
        return offered[name]

    def create(self, contract: type[P], name: str, settings: Mapping[str, Any], siblings: Iterable[str] = ()) -> P:
        """The named plugin with a user's settings. ``siblings`` are other keys that a typo may have meant."""
        offer = self.offer(contract, name)
        with located(f'{offer.kind} "{name}"'):
            plugin = offer.plugin.configure(settings, siblings)
        assert isinstance(plugin, contract)
        return plugin


def _load(point: EntryPoint) -> list[tuple[type[Plugin], str, type[Plugin]]]:
    """Each entry point gets its own manager, so that a fault is pinned on its distribution and spoils no other."""
    manager = pluggy.PluginManager(hookspecs.PROJECT)
    manager.add_hookspecs(hookspecs)
    module = point.load()
    manager.register(module, name=point.value)
    for caller in manager.get_hookcallers(module) or []:
        if not caller.has_spec():
            raise InputError(f'there is no hook called "{caller.name}". {choices(caller.name, HOOKS.values())}')
    if not manager.get_hookcallers(module):
        raise InputError(f"it implements no hook; put @hookimpl on one of {', '.join(HOOKS.values())}")
    found = []
    for contract, hook in HOOKS.items():
        caller = getattr(manager.hook, hook)
        if caller.get_hookimpls():
            (classes,) = caller() or [None]
            if not isinstance(classes, Mapping):
                raise InputError(f"{hook} returned {type(classes).__name__}, but should return {{name: class}}")
            found += [(contract, name, _checked(contract, hook, name, plugin)) for name, plugin in classes.items()]
    return found


def _checked(contract: type[Plugin], hook: str, name: object, plugin: object) -> type[Plugin]:
    if not (isinstance(name, str) and isinstance(plugin, type) and issubclass(plugin, contract)):
        raise InputError(f"{hook} offers {name!r}: {plugin!r}, but should offer a subclass of {contract.__name__}")
    if flaws := declaration_flaws(contract, plugin):
        raise InputError(" ".join(flaws))
    return plugin


def declaration_flaws(contract: type[Plugin], plugin: type[Plugin]) -> list[str]:
    """What a class lacks or declares wrongly. Text passes for a tuple of its letters, so it would fail in silence."""
    name = plugin.__name__
    flaws = [f"{name} lacks {method}. Write that method." for method in sorted(plugin.__abstractmethods__)]
    for declared, (adapter, spelt) in _declarations(contract).items():
        if declared in plugin.model_fields or not hasattr(plugin, declared):
            flaws.append(f"{name} lacks {declared}. Set it in the class body, with no annotation.")
            continue
        value = getattr(plugin, declared)
        try:
            fits = type(adapter.validate_python(value)) is type(value) or not isinstance(value, str)
        except ValidationError:
            fits = False
        if not fits:
            flaws.append(f"{name}.{declared} is {value!r}, but its type should be {spelt}.")
    return flaws


@cache
def _declarations(contract: type[Plugin]) -> dict[str, tuple[TypeAdapter[Any], str]]:
    """For each of the contract's class variables, a check of its type, and the type's name."""
    hints = get_annotations(Plugin) | get_annotations(contract, eval_str=True)
    types = {declared: get_args(hints[declared])[0] for declared in sorted(contract.__class_vars__)}
    return {
        name: (TypeAdapter(hint), re.sub(r"\w+\.(?=\w)", "", formatannotation(hint))) for name, hint in types.items()
    }


def named(spec: object, what: str) -> tuple[str, dict[str, Any]]:
    """A plugin's name and settings, from ``name`` or ``{name: ..., settings...}``.

    >>> named({"name": "kl", "points": 64}, "connectome")
    ('kl', {'points': 64})
    """
    settings = dict(spec) if isinstance(spec, Mapping) else {"name": spec}
    name = settings.pop("name", None)
    if not isinstance(name, str):
        raise InputError(f'{what} is {spec!r}, but it should be a plugin\'s name, or settings with a "name".')
    return name, settings


@cache
def installed() -> Host:
    """The host for all installed plugins."""
    return Host(sorted(entry_points(group=hookspecs.PROJECT), key=lambda point: point.value))
