import pytest
from tests.framework.testing.commands import neurobraid

from neurobraid.contracts import Loss, Modality
from neurobraid.errors import InputError
from neurobraid.host import installed

SOUND = '''
from typing import Literal
from pydantic import Field
from neurobraid.contracts import Kind, Modality
from neurobraid.hookspecs import hookimpl

class Thickness(Modality):
    """Cortical [b]thickness[/b].

    More about it.
    """

    kind = Kind.VECTOR
    floor_mm: float = Field(0.5, ge=0)
    """Thinner regions are gaps."""
    side: Literal["left", "right"] | None = None
    parcels: list[str]

    def transform(self):
        return print

@hookimpl
def neurobraid_modalities():
    return {"thickness": Thickness}
'''
FAULTS = {
    "a missing import": ("import absent_library\n" + SOUND, "No module named 'absent_library'"),
    "a syntax error": (SOUND + "def", "SyntaxError"),
    "an exit": ("raise SystemExit('no licence')", "no licence"),
    "a misspelt hook": (SOUND.replace("_modalities", "_modalitys"), 'Did you mean "neurobraid_modalities"?'),
    "an unmarked hook": (SOUND.replace("@hookimpl", ""), "put @hookimpl"),
    "a hook with arguments": (SOUND.replace("modalities()", "modalities(config)"), "config"),
    "a hook that raises": (SOUND.replace('{"thickness": Thickness}', "1 / 0"), "ZeroDivisionError"),
    "a list": (SOUND.replace('{"thickness": Thickness}', "[Thickness]"), "returned list"),
    "nothing": (SOUND.replace('{"thickness": Thickness}', "None"), "returned NoneType"),
    "an instance": (SOUND.replace("Thickness}", "Thickness(parcels=[])}"), "subclass of Modality"),
    "the wrong hook": (SOUND.replace("_modalities", "_losses"), "subclass of Loss"),
    "no kind": (SOUND.replace("kind = Kind.VECTOR", ""), "lacks kind"),
    "a kind as text": (SOUND.replace("Kind.VECTOR", "'vector'"), "kind is 'vector', but its type should be Kind."),
    "an annotated kind": (SOUND.replace("kind =", "kind: Kind ="), "with no annotation"),
    "a bare pattern": (SOUND.replace("kind =", "patterns = '*.stats'; kind ="), "should be tuple[str, ...]"),
    "a version as text": (SOUND.replace("kind =", "version = '2'; kind ="), "should be int"),
    "an unknown source": (SOUND.replace("kind =", "reads = 'file'; kind ="), "'path', 'paths', 'cells'"),
    "no transform": (SOUND.replace("def transform", "def transforms"), "lacks transform"),
}


def test_an_outside_plugin_is_offered_with_its_distribution(install):
    install("acme-cortex", SOUND.replace("kind =", "patterns = ['*.stats']; kind ="))
    offer = installed().offer(Modality, "thickness")
    assert (offer.distribution, offer.release, installed().faults) == ("acme-cortex", "1.2", [])


@pytest.mark.parametrize(("code", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_broken_distribution_is_named_with_its_cause_and_stops_nothing_else(install, code, cause):
    install("acme-cortex", code)
    install("acme-sound", SOUND.replace('"thickness"', '"area"'))
    assert installed().create(Modality, "area", {"parcels": []}).floor_mm == 0.5
    assert installed().create(Modality, "image", {}).size == 128
    with pytest.raises(InputError) as error:
        installed().offer(Modality, "thickness")
    (line,) = error.value.lines
    assert '"acme-cortex"' in line
    assert cause in line


def test_two_plugins_with_one_name_are_an_error_that_names_both(install, capsys):
    install("acme-cortex", SOUND)
    install("rival-cortex", SOUND)
    with pytest.raises(InputError, match="both acme-cortex and rival-cortex"):
        installed().offer(Modality, "thickness")
    assert installed().offer(Modality, "image").distribution == "neurobraid"
    assert neurobraid("plugins") == 0
    assert "both acme-cortex and rival-cortex" in capsys.readouterr().err


def test_a_built_in_plugin_is_never_replaced_in_silence(install):
    install("acme-cortex", SOUND.replace('"thickness"', '"image"'))
    with pytest.raises(InputError, match="both acme-cortex and neurobraid"):
        installed().offer(Modality, "image")


def test_a_name_belongs_to_one_kind(install):
    install("acme-cortex", SOUND)
    with pytest.raises(InputError, match='no loss is called "thickness"'):
        installed().offer(Loss, "thickness")


def test_the_listing_gives_each_distribution_and_each_fault(install, capsys):
    install("acme-cortex", SOUND)
    install("acme-broken", "import absent_library")
    assert neurobraid("plugins") == 0
    out, err = capsys.readouterr()
    assert "thickness acme-cortex 1.2 Cortical [b]thickness[/b]." in [" ".join(row.split()) for row in out.splitlines()]
    assert '"acme-broken"' in err


def test_a_plugin_is_described_from_its_class(install, capsys):
    install("acme-cortex", SOUND)
    assert neurobraid("plugins", "thickness") == 0
    out = capsys.readouterr().out
    for text in (
        "More about it.",
        "Kind: vector",
        "floor_mm: 0.5  (number, at least 0)\n      Thinner regions are gaps.",
        "side: null  (left or right or null)",
        "parcels: needed  (list)",
    ):
        assert text in out


def test_every_built_in_plugin_can_be_described():
    assert {neurobraid("plugins", offer.name) for offer in installed().offers} == {0}


def test_a_misspelt_name_gets_a_suggestion():
    assert neurobraid("plugins", "spekt") == 'error: no plugin is called "spekt". Did you mean "spect"?'
