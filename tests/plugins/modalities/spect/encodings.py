"""Other ways to store a simulated NM file that has positive slice spacing. Each changes the header in place."""

import numpy as np
import pydicom


def rewritten(path, change):
    header = pydicom.dcmread(path)
    change(header)
    header.save_as(copy := path.with_name("rewritten.dcm"))
    return copy


def _restack(header, frames, orientation, move, spacing):
    detector = header.DetectorInformationSequence[0]
    detector.ImageOrientationPatient = orientation
    detector.ImagePositionPatient = np.round(np.add(detector.ImagePositionPatient, move), 4).tolist()
    header.PixelData, (header.NumberOfFrames, header.Rows, header.Columns) = frames.tobytes(), frames.shape
    header.SliceVector, header.SpacingBetweenSlices = list(range(1, len(frames) + 1)), spacing


def _height(header):
    return (header.NumberOfFrames - 1) * header.SpacingBetweenSlices


def as_written(header):
    pass


def negative_spacing(header):
    _restack(header, header.pixel_array[::-1], [1, 0, 0, 0, 1, 0], [0, 0, _height(header)], -header.SliceThickness)


def mirrored_rows_with_negative_spacing(header):
    width = (header.Columns - 1) * header.PixelSpacing[1]
    _restack(header, header.pixel_array[..., ::-1], [-1, 0, 0, 0, 1, 0], [width, 0, 0], -header.SliceThickness)


def coronal(header):
    between_rows, between_columns = header.PixelSpacing
    frames = header.pixel_array[::-1].swapaxes(0, 1)
    _restack(header, frames, [1, 0, 0, 0, 0, -1], [0, 0, _height(header)], between_rows)
    header.PixelSpacing = [header.SliceThickness, between_columns]


def geometry_at_the_top_level(header):
    header.update(header.DetectorInformationSequence[0])
    header.DetectorInformationSequence = [pydicom.Dataset()]


def shuffled_frames(header):
    order = np.r_[0, np.random.default_rng(1).permutation(header.NumberOfFrames - 1) + 1]
    header.PixelData, header.SliceVector = header.pixel_array[order].tobytes(), (order + 1).tolist()


def compressed(header):
    header.compress(pydicom.uid.RLELossless)


ENCODINGS = [
    as_written,
    negative_spacing,
    mirrored_rows_with_negative_spacing,
    coronal,
    geometry_at_the_top_level,
    shuffled_frames,
    compressed,
]
