"""One name for each tracer, however a header, a sidecar or a folder spells it."""

import re
from functools import cache
from pathlib import Path

from neurobraid import quality
from neurobraid.imaging import bids
from neurobraid.imaging.header import Header

SPELLINGS = {
    "FDG": r"fdg|flu(oro?)?-?(2-?)?des?ox[yi]-?(d-?)?glu[ck]os[ea]?|deoxy.{0,10}fluoro-?d?-?glucose",
    "florbetapir": r"florbetapir|av-?45|amyvid",
    "florbetaben": r"florbetaben|fbb|neuraceq|av-?1(?!-?\d)|bay-?94-?9172",
    "flutemetamol": r"flutemetamol|vizamyl|ge-?067",
    "PiB": r"pib|pittsburgh?(-compound)?(-b)?",
    "NAV4694": r"nav-?4694|azd-?4694|flutafuranol",
    "flortaucipir": r"flortaucipir|av-?1451|t-?807|tauvid",
    "MK-6240": r"mk-?6240|florquinitau",
    "PI-2620": r"pi-?2620|izaflortaucipir",
    "RO948": r"ro-?948|ro-?6958948",
    "GTP1": r"gtp-?1",
    "THK5351": r"thk-?5351",
    "florzolotau": r"florzolotau|pm-?pbb3|apn-?1607",
    "FDOPA": r"f-?dopa|fluoro-?(l-?)?dopa",
    "AV-133": r"av-?133|florbenazine|fp-?dtbz|fluoropropyl-?dihydrotetrabenazine",
    "raclopride": r"raclopride",
    "fallypride": r"fallypride",
    "flumazenil": r"flumazenil|fmz",
    "UCB-J": r"ucb-?j",
    "PK11195": r"pk-?11195",
    "PBR28": r"pbr-?28",
    "FET": r"fet|fluoro?-?ethyl-?(l-?)?tyrosine?",
    "methionine": r"methionine?",
    "water": r"h2o|h215o|oxygen-water",
}
"""Patterns for text in lower case, with a hyphen for every run of other characters than letters and digits."""
ABBREVIATIONS = {
    "FBP": "florbetapir",
    "FTP": "flortaucipir",
    "FMM": "flutemetamol",
    "FLUTE": "flutemetamol",
    "NAV": "NAV4694",
    "RAC": "raclopride",
    "MET": "methionine",
    "WATER": "water",
}
"""Believed only in a field for the tracer: elsewhere FBP is filtered back-projection."""
ISOTOPE = r"18-?f|f-?18|11-?c|c-?11|15-?o|o-?15|13-?n|n-?13|68-?ga|ga-?68"
NO_NAME = re.compile(r"|na|none|other|unknown|unspecified|solution|fluorine|carbon|tracer|anonymi[sz]ed|amyloid|tau")
ADNI_FDG = re.compile(r"\d{3}_S_\d+/Co-?reg")
"""ADNI starts the description of a processed scan with its tracer, as in ``AV45 Coreg, Avg``, unless that is FDG."""
PATTERNS = {
    name: re.compile(rf"(?:(?<![a-z])|(?<=18f)|(?<=11c))(?:{pattern})(?![a-z])") for name, pattern in SPELLINGS.items()
}


def _plain(text: str) -> str:
    return re.sub(r"[\W_]+", "-", text[:200].casefold())


def tracer_in(text: str) -> str | None:
    """The tracer that free text names, if it names exactly one that is known.

    >>> tracer_in("AV45_Coreg,_Avg"), tracer_in("Brain FBP 3 mm")
    ('florbetapir', None)
    """
    plain = _plain(text)
    names = [name for name, pattern in PATTERNS.items() if pattern.search(plain)]
    return names[0] if len(names) == 1 else None


def tracer_named(text: str) -> str | None:
    """The tracer in a field that is meant for it. One that is not known keeps its own name, in capitals.

    >>> tracer_named("[18F]FBP"), tracer_named("11C-Dasb"), tracer_named("n/a")
    ('florbetapir', 'DASB', None)
    """
    own = re.sub(rf"^-?({ISOTOPE})|({ISOTOPE})-?$", "", _plain(text)).replace("-", "")
    if NO_NAME.fullmatch(own):
        return None
    return tracer_in(text) or ABBREVIATIONS.get(own.upper(), own.upper()[:32])


def tracer_of_series(header: Header, path: Path) -> str | None:
    """From a DICOM series' code or name for its tracer, or else from its description or its path."""
    stated: list[str] = []
    for item in header.items("RadiopharmaceuticalInformationSequence")[:1]:
        for code in item.items("RadiopharmaceuticalCodeSequence")[:1]:
            stated.append(tracer_named(code.text("CodeMeaning")) or _meanings().get(code.text("CodeValue"), ""))
        stated.append(item.text("Radiopharmaceutical"))
    return _settled(stated, [header.text("SeriesDescription"), header.text("ProtocolName")], path)


def tracer_of_file(fields: dict[str, object], path: Path) -> str | None:
    """From a sidecar's fields or the name's ``trc-``, or else from a description or the path."""
    stated = [fields.get("TracerName"), fields.get("Radiopharmaceutical"), bids.entities(path).get("trc")]
    described = [fields.get("SeriesDescription"), fields.get("ProtocolName")]
    return _settled([str(text or "") for text in stated], [str(text or "") for text in described], path)


def _settled(stated: list[str], described: list[str], path: Path) -> str | None:
    download = bids.loni_folders(path)
    if download:
        is_adni_fdg = ADNI_FDG.match(f"{download.subject}/{download.description}") and not tracer_in(
            download.description
        )
        described = ["FDG" if is_adni_fdg else download.description, *described]
    from_fields = [name for name in map(tracer_named, stated) if name]
    from_descriptions = [name for name in map(tracer_in, described) if name]
    known = list(dict.fromkeys([name for name in from_fields if name in SPELLINGS] + from_descriptions[:1]))
    if len(known) > 1:
        # Scanners fill in FDG when nobody chooses a tracer, so any other name is the better evidence.
        taken = next(name for name in known if name != "FDG")
        report = quality.note if known == ["FDG", taken] else quality.warn
        report(f"The scan's fields and description name the tracers {' and '.join(known)}. It was taken as {taken}.")
        return taken
    if from_fields and from_fields[0] not in SPELLINGS and known == ["FDG"]:
        return from_fields[0]  # A rare tracer, scanned with the FDG protocol.
    return next(iter(known + from_fields), None) or tracer_in(path.name) or tracer_in(path.absolute().parent.name)


@cache
def _meanings() -> dict[str, str]:
    """DICOM's codes for PET radiopharmaceuticals (PS3.16 CID 4021), and the retired ones that scanners still write."""
    from pydicom.sr.codedict import codes

    retired = {"C-B1031": "FDG", "C-D6858": "florbetaben", "C-E0269": "florbetapir", "C-E0267": "flutemetamol"}
    return retired | {code.value: code.meaning for code in codes.cid4021.concepts.values()}
