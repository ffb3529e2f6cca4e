"""Checks the structure of a MATLAB 5 file, because SciPy trusts it, and one changed byte can crash the interpreter."""

import math
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

from neurobraid import limits

HEADER_BYTES = 128
BYTE_ORDERS = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}
"""By how the header of a version 5 file ends. Versions 6 and 7, but not 7.3, share that format."""
MATRIX, COMPRESSED = 14, 15
VALUE_TYPES = frozenset({1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18})
CONTAINER_CLASSES, VALUE_CLASSES, OBJECT_CLASSES = range(1, 4), range(4, 16), range(16, 19)
SPARSE_CLASS, COMPLEX_FLAG = 5, 0x800


def check_tags(path: Path, most_bytes: int, remedy: str) -> None:
    """Walk through the tagged elements of a MATLAB 5 file. A file of another version passes.

    Raises:
        InputError: It holds more than ``most_bytes`` once it is decompressed.
        Exception: It is damaged. The type depends on the damage, as it does in SciPy.
    """
    with path.open("rb") as file:
        order = BYTE_ORDERS.get(file.read(HEADER_BYTES)[-4:])
        if order is None:
            return
        limits.check(path.stat().st_size, most_bytes, "bytes", remedy)
        content = memoryview(file.read())
    total = 0
    for kind, stored in _elements(content, order):
        variables = [(kind, stored)]
        if kind == COMPRESSED:
            unpacked = zlib.decompressobj().decompress(stored, most_bytes + 1 - total)
            total += len(unpacked)
            limits.check(total, most_bytes, "or more bytes once decompressed", remedy)
            variables = list(_elements(memoryview(unpacked), order))
        for _, matrix in variables:
            _check_matrix(matrix, order)


def _elements(content: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    """Each element's type and bytes."""
    place = 0
    while place + 8 <= len(content):
        kind, size = struct.unpack_from(f"{order}II", content, place)
        if kind >> 16:  # Up to four bytes share eight with their tag.
            yield kind & 0xFFFF, content[place + 4 : place + 4 + (kind >> 16)]
            place += 8
            continue
        if place + 8 + size > len(content):
            raise ValueError("an element is cut short")
        yield kind, content[place + 8 : place + 8 + size]
        place += 8 + size + (0 if kind == COMPRESSED else -size % 8)


def _check_matrix(content: memoryview, order: str) -> None:
    """After its flags, shape and name come its values, or else the matrices of its cells or fields."""
    elements = list(_elements(content, order))
    if not elements:
        return
    (flags,) = struct.unpack_from(f"{order}I", elements[0][1])
    array_class = flags & 0xFF
    if array_class in VALUE_CLASSES:
        expected = 3 + (3 if array_class == SPARSE_CLASS else 1) + (1 if flags & COMPLEX_FLAG else 0)
        has_shape = len(elements) == expected and len(elements[1][1]) >= 4
        if not has_shape or any(kind not in VALUE_TYPES for kind, _ in elements):
            raise ValueError("an array's elements do not fit its class")
    elif array_class in CONTAINER_CLASSES:
        shape = struct.iter_unpack(f"{order}I", elements[1][1])
        if math.prod(length for (length,) in shape) > len(elements):
            raise ValueError("a cell array or struct claims more entries than it has")
    elif array_class not in OBJECT_CLASSES:
        raise ValueError("an array is of no known class")
    for kind, inner in elements:
        if kind == MATRIX:
            _check_matrix(inner, order)
