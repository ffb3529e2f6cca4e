"""Turns ``[@key]`` in prose into authors and years, and lists what was cited."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from importlib.resources import files

CITATION = re.compile(r"\[(@[^\[\]]+)\]")
"""One key or several, as in ``[@holm1979; @nadeau2003]``."""
FIELD = re.compile(r'(\w+)\s*=\s*(?:\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}|"([^"]*)"|(\w+))')
ACCENTS = {'"': "\u0308", "'": "\u0301", "`": "\u0300", "^": "\u0302", "~": "\u0303"}


def cite(paragraphs: Sequence[str], entries: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """The paragraphs with their citations spelt out, and the BibTeX entries that they cite, by key.

    ``entries`` adds to the framework's own. A bracket with an unknown key is a user's text, and stays as it is.

    >>> cite(["P-values were adjusted [@holm1979]."], {})[0]
    ['P-values were adjusted (Holm, 1979).']
    """
    known, cited = _own_entries() | dict(entries), {}

    def spelt(bracket: re.Match[str]) -> str:
        keys = re.findall(r"@([^\s;,]+)", bracket[1])
        if not keys or not known.keys() >= set(keys):
            return bracket[0]
        cited.update({key: known[key].strip() for key in keys})
        sources = "; ".join(_authors_and_year(known[key]) for key in keys)
        authors, _, year = sources.rpartition(", ")
        just_named = bracket.string[: bracket.start()].rstrip().endswith(authors)
        return f"({year if just_named else sources})"

    return [CITATION.sub(spelt, paragraph) for paragraph in paragraphs], cited


def reference(entry: str) -> str:
    """A BibTeX entry as a line of a reference list."""
    fields = _fields(entry)
    source = [fields.get(name) for name in ("journal", "booktitle", "publisher", "howpublished", "volume", "pages")]
    authors = ", ".join(map(_with_initials, _authors(fields)))
    parts = [f"{authors} ({fields.get('year', 'no date')})", fields.get("title"), ", ".join(filter(None, source))]
    line = " ".join(f"{part.rstrip('.')}." for part in parts if part)
    return f"{line} doi:{fields['doi']}" if "doi" in fields else line


def _authors(fields: Mapping[str, str]) -> list[str]:
    """As in BibTeX, the field ``key`` names an entry that has no author."""
    return fields.get("author", fields.get("key", "Anonymous")).split(" and ")


def _with_initials(name: str) -> str:
    """From ``Clarke-Pearson, Daniel L.`` to ``Clarke-Pearson DL``."""
    if name == "others":
        return "et al."
    initials = "".join(word[0].upper() for word in re.findall(r"\w+", name.replace(_surname(name), "", 1)))
    return f"{_surname(name)} {initials}".strip()


def _surname(name: str) -> str:
    return name.partition(",")[0] if "," in name else name.rpartition(" ")[2]


def _own_entries() -> dict[str, str]:
    entries = files("neurobraid.report").joinpath("references.bib").read_text(encoding="utf-8").split("\n\n")
    return {entry[entry.index("{") + 1 : entry.index(",")]: entry for entry in entries}


def _fields(entry: str) -> dict[str, str]:
    return {name.lower(): _plain("".join(value)) for name, *value in FIELD.findall(entry)}


def _plain(tex: str) -> str:
    text = re.sub(r"""\\(["'`^~])\{?(\w)""", lambda accent: accent[2] + ACCENTS[accent[1]], tex)
    text = re.sub(r"[{}\\]", "", text).replace("--", "\N{EN DASH}")
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _authors_and_year(entry: str) -> str:
    fields = _fields(entry)
    surnames = [_surname(name) for name in _authors(fields)]
    many = len(surnames) > 2 or surnames[-1] == "others"
    return f"{surnames[0] + ' et al.' if many else ' and '.join(surnames)}, {fields.get('year', 'no date')}"
