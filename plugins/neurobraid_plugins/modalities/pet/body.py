"""From an SUV that is normalised by lean mass, ideal weight or surface area, to one by body weight."""

from collections.abc import Callable

from neurobraid import quality
from neurobraid.errors import InputError
from neurobraid.imaging.header import Header, named
from neurobraid_plugins.modalities.pet.physics import kilograms

MASSES: dict[str, Callable[[float, float], tuple[float, float]]] = {
    "LBM": lambda kg, cm: (1.10 * kg - 120 * (kg / cm) ** 2, 1.07 * kg - 148 * (kg / cm) ** 2),
    "LBMJAMES128": lambda kg, cm: (1.10 * kg - 128 * (kg / cm) ** 2, 1.07 * kg - 148 * (kg / cm) ** 2),
    "LBMJANMA": lambda kg, cm: (9270 * kg / (6680 + 216e4 * kg / cm**2), 9270 * kg / (8780 + 244e4 * kg / cm**2)),
    "IBW": lambda kg, cm: (48 + 1.06 * (cm - 152), 45.5 + 0.91 * (cm - 152)),
}
"""For each SUVType, a man's and a woman's normalising mass in kg."""
SUV_TYPES = ("BW", "BSA", *MASSES)


def weight_kg(header: Header) -> float:
    """The patient's. Raises InputError if it is missing."""
    return kilograms(header.number("PatientWeight"), named("PatientWeight"))


def to_body_weight(header: Header, suv_type: str) -> float:
    """What turns an SUV of one of ``SUV_TYPES`` into SUVbw. Raises InputError, naming the tag that is missing."""
    if suv_type == "BW":
        return 1.0
    kg, cm = weight_kg(header), _height_cm(header)
    quality.note(f"Converted from SUV by {suv_type} to SUV by body weight.")
    if suv_type == "BSA":
        return kg / (10 * 0.007184 * cm**0.725 * kg**0.425)  # Du Bois's area in square metres.
    man, woman = MASSES[suv_type](kg, cm)
    sex = header.text("PatientSex").upper()
    mass = {"M": man, "F": woman, "O": (man + woman) / 2}.get(sex)
    if mass is None:
        raise InputError(f"{named('PatientSex')} is missing, and the image is an SUV by {suv_type}")
    if sex == "O":
        quality.note("The sex is O, so the formulas for men and women were averaged.")
    if mass <= 0:
        raise InputError(f"{named('PatientSize')} and {named('PatientWeight')} give no positive {suv_type}")
    return kg / mass


def _height_cm(header: Header) -> float:
    height = header.number("PatientSize") or 0
    if height <= 0:
        raise InputError(f"{named('PatientSize')} is missing or 0")
    if height > 3:
        quality.note(f"{named('PatientSize')} is over 3, and was read as cm.")
        return height
    return 100 * height
