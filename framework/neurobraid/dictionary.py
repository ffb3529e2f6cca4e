"""Dictionary versions of array transforms, as MONAI's data sets expect them."""

from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

from monai.config import KeysCollection
from monai.transforms import MapTransform


class _OnKeys(MapTransform):
    array_version: ClassVar[type]

    def __init__(
        self, keys: KeysCollection, *arguments: Any, allow_missing_keys: bool = False, **settings: Any
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform = self.array_version(*arguments, **settings)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: self.transform(data[key]) for key in self.key_iterator(data)}}


def dictionary_version(transform: type) -> type[Any]:
    """The ``MapTransform`` that applies an array transform to some ``keys``, and passes its other arguments on.

    So that it pickles, assign it in the transform's own module, to the transform's name with a ``d`` after it:
    ``ToSuvd = dictionary_version(ToSuv)``.
    """
    members = {
        "array_version": transform,
        "__module__": transform.__module__,
        "__doc__": f"The dictionary version of ``{transform.__name__}``: ``keys`` come before its arguments.",
    }
    return type(f"{transform.__name__}d", (_OnKeys,), members)
