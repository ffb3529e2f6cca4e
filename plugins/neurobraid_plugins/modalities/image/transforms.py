"""From a file to a square picture from 0 to 1."""

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform
from PIL import Image, ImageDraw

from neurobraid import quality
from neurobraid.contracts import dictionary_version
from neurobraid_plugins.modalities.image.formats import read_pixels

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
OWN_EXTREMES = "The file gives no display range, so its lowest value is black and its highest white."


@dataclass(kw_only=True)
class ReadPicture(Transform):
    """From a file to an upright ``MetaTensor`` (1 or 3, H, W) from 0 to 1.

    ``meta["aspect"]`` is a pixel's height over its width. Where the file says which side is the patient's left,
    ``meta["sides"]`` has the letters at the left and the right edge.

    Args:
        window: The values that become black and white. By default the file's format decides.
        slice_at: Which axial slice of a volume to take, from 0 (lowest) to 1 (highest).
        orientation: Where the stored axes point, as in LAS, for a volume that cannot say.

    Raises:
        InputError: The file is damaged, too large, or holds several frames.
    """

    window: tuple[float, float] | None = None
    slice_at: float = 0.5
    orientation: str | None = None

    def __call__(self, data: Path | str) -> MetaTensor:
        pixels = read_pixels(Path(data), self.slice_at, self.orientation)
        values, window = pixels.values, self.window or pixels.window
        if window is None:
            quality.note(OWN_EXTREMES)
            window = float(np.nanmin(values)), float(np.nanmax(values))
        quality.measure("Longer side", max(values.shape[:2]), "pixels")
        black, white = window
        values = np.nan_to_num((values - np.float32(black)) / np.float32(white - black or 1), copy=False).clip(0, 1)
        if pixels.inverted:
            values = 1 - values
        meta = {"aspect": pixels.aspect, "sides": pixels.sides} if pixels.sides else {"aspect": pixels.aspect}
        return MetaTensor(torch.from_numpy(values).permute(2, 0, 1), meta=meta)


@dataclass(kw_only=True)
class FitPicture(Transform):
    """From (1 or 3, H, W) to (C, size, size): scaled to fit, with its proportions kept, and padded with black.

    Args:
        size: The side of the result, in pixels.
        colour: Give three channels. Otherwise C is 1, and colour is turned to grey.

    Example:
        >>> FitPicture(size=4)(torch.ones(1, 10, 20))[0, :, 0].tolist()
        [0.0, 1.0, 1.0, 0.0]
    """

    size: int = 128
    colour: bool = False

    def __call__(self, data: torch.Tensor) -> MetaTensor:
        meta, planes = getattr(data, "meta", {}), np.asarray(data.numpy(), np.float32)
        if len(planes) == 3 and not self.colour:
            planes = (planes.transpose(1, 2, 0) @ LUMA)[None]
        result = np.stack([self._fitted(plane, meta.get("aspect", 1.0)) for plane in planes]).clip(0, 1)
        if quality.wanted():
            _record(result, blank=np.ptp(planes) == 0, sides=meta.get("sides", ()))
        picture = torch.from_numpy(result).expand(3 if self.colour else 1, -1, -1).contiguous()
        return MetaTensor(picture, meta={"sides": meta["sides"]} if "sides" in meta else {})

    def _fitted(self, plane: np.ndarray, aspect: float) -> np.ndarray:
        extent = np.array([plane.shape[0] * aspect, plane.shape[1]])
        height, width = (max(1, round(side)) for side in extent * self.size / extent.max())
        resized = Image.fromarray(np.ascontiguousarray(plane)).resize((width, height), Image.Resampling.BILINEAR)
        square = np.zeros((self.size, self.size), np.float32)
        top, left = (self.size - height) // 2, (self.size - width) // 2
        square[top : top + height, left : left + width] = np.asarray(resized)
        return square


ReadPictured = dictionary_version(ReadPicture)
FitPictured = dictionary_version(FitPicture)


def _record(result: np.ndarray, *, blank: bool, sides: tuple[str, ...]) -> None:
    """As on every page, a picture whose sides are known is shown with the patient's left on the left."""
    if result.max() < 1 / 15:
        quality.warn('The picture is blank or nearly black. Set "window" to the range of values that the files use.')
    elif blank:
        quality.warn('The picture is blank. If the file is not, set "window" to the range of values that it uses.')
    upright = result[:, :, ::-1] if tuple(sides) == ("R", "L") else result
    shown = Image.fromarray((upright * 255).round().astype(np.uint8).transpose(1, 2, 0).squeeze())
    shown.thumbnail((192, 192))
    if sides:
        for letter, x in (("L", 2), ("R", shown.width - 9)):
            ImageDraw.Draw(shown).text((x, 1), letter, fill="white", stroke_width=1, stroke_fill="black")
    jpeg = BytesIO()
    shown.save(jpeg, "JPEG", quality=80)
    quality.picture(jpeg.getvalue())
