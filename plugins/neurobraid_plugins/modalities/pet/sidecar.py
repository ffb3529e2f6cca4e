"""What a PET-BIDS sidecar or an ECAT header says, held to the same rules as a DICOM header."""

import math
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from neurobraid import quality
from neurobraid.errors import InputError, located
from neurobraid.imaging import bids
from neurobraid.tables import read_table
from neurobraid_plugins.modalities.pet import physics

BECQUERELS = {"bq": 1.0, "kbq": 1e3, "mbq": 1e6, "gbq": 1e9, "nci": 37.0, "uci": 37e3, "μci": 37e3, "mci": 37e6}
HALF_LIVES_S = {
    "C11": 1221.8,
    "N13": 597.9,
    "O15": 122.24,
    "F18": 6586.2,
    "CU64": 45_720.0,
    "GA68": 4062.6,
    "RB82": 75.45,
    "ZR89": 282_276.0,
    "I124": 360_806.0,
}
NOT_CORRECTED = re.compile(r"(none|no|false|off|nac|not (applied|corrected|performed)|uncorrected|no(n|t)?[- _]?ac)\b")
SAME_TIME_S = 60
DAY_S = 86_400


class Sidecar:
    """The ``fields`` that describe the image at ``path``, which has ``count`` frames. Times are in seconds.

    Where a value is missing or cannot be true, InputError gives a clause that names its field. ``owner`` says where the
    fields came from, for that clause.
    """

    def __init__(self, fields: dict[str, Any], path: Path, count: int, owner: str = "the sidecar") -> None:
        self.fields = {name: value for name, value in fields.items() if value not in (None, "n/a", "")}
        self.path, self.count, self.owner = path, count, owner

    def named(self, name: str) -> str:
        """As in ``the sidecar's "Units"``."""
        return f'{self.owner}\'s "{name}"'

    def text(self, name: str) -> str:
        """In lower case, and empty if absent."""
        return str(self.fields.get(name, "")).strip().casefold()

    def numbers(self, name: str, count: int) -> np.ndarray:
        """Exactly ``count`` finite numbers."""
        if name not in self.fields:
            raise InputError(f'{self.owner} has no "{name}"')
        try:
            numbers = np.array(self.fields[name], float).ravel()
        except (TypeError, ValueError, OverflowError):
            numbers = np.array([np.nan])
        if isinstance(self.fields[name], bool) or len(numbers) != count or not (abs(numbers) < 1e15).all():
            raise InputError(f"{self.named(name)} should be {'a number' if count == 1 else f'{count} numbers'}")
        return numbers

    def number(self, name: str) -> float:
        """One finite number."""
        return float(self.numbers(name, 1)[0])

    def objection(self) -> str | None:
        """Why the image is not one of ungated emission that is corrected for attenuation, if it is not."""
        for name in ("AttenuationCorrection", "AttenuationCorrectionMethod", "AttenuationCorrected"):
            if NOT_CORRECTED.match(self.text(name)):
                return f"the image is not attenuation-corrected, by {self.named(name)}"
        if "attn" not in (self.text("CorrectedImage") or "attn"):
            return f"the image is not attenuation-corrected, by {self.named('CorrectedImage')}"
        if re.match(r"n(o|on)?ac", bids.entities(self.path).get("rec", "").lower()):
            return 'the image is not attenuation-corrected, by the "rec-" in its name'
        if self.text("Units").replace(" ", "") in ("1cm", "1/cm", "cm-1", "cm^-1"):
            return f"the image is an attenuation map, by {self.named('Units')}"
        if re.search(r"\bgated", self.text("SeriesType")) and self.count > 1:
            return f"the image is gated, by {self.named('SeriesType')}"
        if self.text("Modality") in ("ct", "mr", "nm") and "TracerName" not in self.fields:
            return f"the image is {self.text('Modality').upper()} and not PET, by {self.named('Modality')}"
        return None

    @cached_property
    def starts(self) -> np.ndarray:
        """Of the frames, which follow each other."""
        starts = self.numbers("FrameTimesStart", self.count)
        if (np.diff(starts) <= 0).any():
            raise InputError(f"{self.named('FrameTimesStart')} repeats a time or goes back")
        return starts

    @cached_property
    def durations(self) -> np.ndarray:
        """Of the frames, which do not overlap."""
        durations = self.numbers("FrameDuration", self.count)
        if not ((durations >= 0) & (durations <= physics.LONGEST_FRAME_S)).all():
            raise InputError(f"{self.named('FrameDuration')} is negative, or too long to be in seconds")
        if self.count == 1 or "FrameTimesStart" not in self.fields:
            return durations
        if not _overlap(self.starts, durations):
            return durations
        from_ends = durations - self.starts
        if (from_ends > 0).all() and np.allclose(from_ends[:-1], np.diff(self.starts), atol=1.5, rtol=0.02):
            quality.warn('"FrameDuration" holds the end of each frame and not its length. It was read so.')
            return from_ends
        raise InputError(f'the frames overlap, by {self.named("FrameDuration")} and "FrameTimesStart"')

    @cached_property
    def injection(self) -> float:
        """When it was, on the frames' clock. A time of day overrules the 0 that converters leave."""
        zero = _clock(self.text("TimeZero"))
        name = next((name for name in ("RadiopharmaceuticalStartTime", "InjectionTime") if name in self.fields), "")
        clock = _clock(self.text(name))
        if zero is None or clock is None:
            return self.number("InjectionStart")
        by_clock = (clock - zero + DAY_S / 2) % DAY_S - DAY_S / 2
        stated = self.number("InjectionStart") if "InjectionStart" in self.fields else by_clock
        if abs(by_clock - stated) <= SAME_TIME_S:
            return stated
        if stated != 0:
            raise InputError(f'{self.named("InjectionStart")} disagrees with its "{name}" and "TimeZero"')
        quality.warn(f'"InjectionStart" is 0, but "{name}" is {-by_clock / 60:.0f} min earlier, and was believed.')
        return by_clock

    @cached_property
    def half_life(self) -> float:
        """As stated, or else that of the radionuclide."""
        name = self.text("TracerRadionuclide").upper()
        letters, mass = "".join(re.findall(r"[A-Z]", name)), "".join(re.findall(r"\d", name))
        spellings = (letters + mass, letters[:2] + mass, letters[:1] + mass)
        known = next((HALF_LIVES_S[nuclide] for nuclide in spellings if nuclide in HALF_LIVES_S), None)
        stated = self.number("RadionuclideHalfLife") if "RadionuclideHalfLife" in self.fields else 0
        if stated > 0 and known and not math.isclose(stated, known, rel_tol=0.05):
            raise InputError(f'{self.named("RadionuclideHalfLife")} is not that of its "TracerRadionuclide"')
        if stated > 0:
            return stated
        if known is None:
            raise InputError(f"{self.named('TracerRadionuclide')} is missing or none of {', '.join(HALF_LIVES_S)}")
        return known

    @property
    def is_decay_corrected(self) -> bool | None:
        """None if the fields do not say."""
        stated = {"true": True, "false": False}.get(self.text("ImageDecayCorrected"))
        by_dicom = {"start": True, "admin": True, "none": False}.get(self.text("DecayCorrection"), stated)
        if stated is not None and stated != by_dicom:
            raise InputError(f'{self.named("ImageDecayCorrected")} contradicts its "DecayCorrection"')
        return by_dicom

    def mean_activity_times(self) -> np.ndarray:
        """The moment that each frame stands for, where decay is not corrected."""
        return self.starts + physics.mean_activity_delay(self.durations, self.half_life)

    def suv_per_bq(self) -> float:
        """What turns Bq/mL into SUVbw, once the frames are corrected to one moment."""
        bq_per_unit = BECQUERELS.get(self.text("InjectedRadioactivityUnits"))
        dose = self.number("InjectedRadioactivity")
        if bq_per_unit is None:
            raise InputError(f"{self.named('InjectedRadioactivityUnits')} is missing, or is no unit such as MBq")
        physics.check_dose(dose * bq_per_unit, self.named("InjectedRadioactivity"))
        delay = self._corrected_to() - self.injection
        half_life = self.half_life if delay else math.inf
        end = None
        with suppress(InputError):  # An image that is corrected for decay has an SUV without its frames' times.
            end = self.starts[-1] + self.durations[-1] - self.injection
        if end is not None and end < 0:
            raise InputError(f"the scan ends before the injection, by {self.named('InjectionStart')}")
        what = 'the time from "InjectionStart" to the decay correction'
        physics.check_delay(delay, half_life, what, earliest_s=physics.earliest_correction_s(end))
        factor = physics.suv_per_bq(self._weight(), dose * bq_per_unit, delay, half_life)
        quality.note(f"The dose was decayed for {delay / 60:.1f} min, as {self.owner}'s times say.")
        return factor

    def _corrected_to(self) -> float:
        if self.is_decay_corrected is None:
            raise InputError(f"{self.named('ImageDecayCorrected')} is missing, or is not true or false")
        if not self.is_decay_corrected:
            return float(self.mean_activity_times()[0])
        moment, convention = self.number("ImageDecayCorrectionTime"), self.text("DecayCorrection")
        expected: list[float] = []
        if convention == "admin":
            expected = [self.injection]
        elif convention == "start":
            with suppress(InputError):
                expected = [self.number("ScanStart"), self.starts[0]]
        if expected and min(abs(moment - other) for other in expected) > SAME_TIME_S:
            raise InputError(f'{self.named("ImageDecayCorrectionTime")} contradicts its "DecayCorrection"')
        return moment

    def _weight(self) -> float:
        for name in ("BodyWeight", "PatientWeight"):
            if self.fields.get(name):
                return physics.kilograms(self.number(name), self.named(name))
        subject, visit = bids.subject_and_visit(self.path)
        for file in filter(Path.is_file, weight_tables(self.path)):
            is_by_person = file.stem == "participants"
            key, own = ("participant_id", f"sub-{subject}") if is_by_person else ("session_id", f"ses-{visit}")
            with located(file.name):
                table = read_table(file, expect=(key,))
                column = next(filter(table.has, ("body_weight", "weight")), None)
                cell = dict(zip(table.cells(key), table.values(column), strict=True)).get(own) if column else None
            if cell and cell != "n/a":
                if not re.fullmatch(r"\d+\.?\d*", cell):
                    raise InputError(f'"{column}" in {file.name} is not a number of kg')
                return physics.kilograms(float(cell), f'"{column}" in {file.name}')
        raise InputError('the weight is missing: there is no "body_weight" in participants.tsv or the sessions table')


def weight_tables(path: Path) -> list[Path]:
    """Where the weight may be, the most specific first. For a derivative, the raw data set is looked in too."""
    subject, _ = bids.subject_and_visit(path)
    root = bids.levels(path)[0]
    roots = [root, *(folder.parent for folder in (root, root.parent) if folder.name == "derivatives")]
    sessions = [root / f"sub-{subject}" / f"sub-{subject}_sessions.tsv" for root in roots]
    return sessions + [root / "participants.tsv" for root in roots]


def _overlap(starts: np.ndarray, durations: np.ndarray) -> bool:
    """Beyond what rounding explains."""
    return bool((durations[:-1] > 1.02 * np.diff(starts) + 1.5).any())


def _clock(text: str) -> float | None:
    """Seconds after midnight, from ``hh:mm:ss`` or ``hhmmss``."""
    found = re.fullmatch(r"([01]\d|2[0-3]):?([0-5]\d):?([0-5]\d(?:\.\d+)?)", text)
    return 3600 * int(found[1]) + 60 * int(found[2]) + float(found[3]) if found else None
