"""An ECAT header's values, under the names that a PET-BIDS sidecar has for them."""

from typing import Any

from nibabel.ecat import EcatImage

from neurobraid.imaging.ecat import frame_headers

NORMALISED, MEASURED_ATTENUATION, CALCULATED_ATTENUATION, DECAY = 1, 2, 4, 512
"""The bits of a frame's ``corrections_applied``."""


def ecat_fields(image: EcatImage) -> dict[str, Any]:
    """Those that the header fills in. Times count from the scan's start, which is what ECAT corrects decay to."""
    header, frames = image.header, frame_headers(image)

    def text(name: str) -> str:
        return header[name].item().split(b"\0")[0].decode("latin-1").strip()

    fields: dict[str, Any] = {
        "Units": text("data_units"),
        "TracerName": text("radiopharmaceutical"),
        "TracerRadionuclide": text("isotope_name"),
        "SeriesDescription": text("study_description"),
        "RadionuclideHalfLife": float(header["isotope_halflife"]),
        "BodyWeight": float(header["patient_weight"]),
        "FrameTimesStart": [int(frame["frame_start_time"]) / 1000 for frame in frames],
        "FrameDuration": [int(frame["frame_duration"]) / 1000 for frame in frames],
        "ImageDecayCorrectionTime": 0,
    }
    if header["dosage"]:
        fields |= {"InjectedRadioactivity": float(header["dosage"]), "InjectedRadioactivityUnits": "Bq"}
    if header["dose_start_time"] and header["scan_start_time"]:
        fields["InjectionStart"] = int(header["dose_start_time"]) - int(header["scan_start_time"])
    applied = int(frames[-1]["corrections_applied"])
    if applied & DECAY or frames[-1]["decay_corr_fctr"] > 1:
        fields["ImageDecayCorrected"] = True
    elif applied & NORMALISED:  # Otherwise the program that wrote the file did not keep the bits.
        fields["ImageDecayCorrected"] = False
    if applied & NORMALISED and not applied & (MEASURED_ATTENUATION | CALCULATED_ATTENUATION):
        fields["AttenuationCorrection"] = "none"
    return fields
