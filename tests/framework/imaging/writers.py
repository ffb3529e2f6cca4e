"""MGH and ECAT 7 files, packed at the byte offsets of their specifications, with no help from nibabel."""

import gzip
import struct

import numpy as np

BLOCK = 512
SCAN_START = 1_700_000_000


def write_mgh(path, voxels, affine, *, placed=True, tr_ms=0):
    sizes = np.linalg.norm(affine[:3, :3], axis=0)
    centre = affine @ [*np.array(voxels.shape[:3]) / 2, 1]
    header = struct.pack(">7ih", 1, *(*voxels.shape, 1)[:4], 3, 0, placed)
    header += struct.pack(">15f", *sizes, *(affine[:3, :3] / sizes).ravel("F"), *centre[:3])
    content = header.ljust(284, b"\0") + voxels.astype(">f4").tobytes("F") + struct.pack(">5f", tr_ms, 0, 0, 0, 0)
    path.write_bytes(gzip.compress(content) if path.suffix == ".mgz" else content)
    return path


def write_ecat(path, frames, voxel_mm=(2, 3, 4), *, position=3, durations_s=None, corrections=515, dose_bq=370e6):
    """Frames in Bq/mL, of a 70 kg person 60 min after FDG. Their axes point left, back and down at ``position`` 3."""
    calibration, durations_s = 250.0, durations_s or [600] * len(frames)
    main = bytearray(BLOCK)
    for offset, code, *values in [
        (0, "14s", b"MATRIX72v"),
        (46, "3h", 72, 962, 7),
        (62, "I8sf32s", SCAN_START, b"F-18", 6586.2, b"FDG"),
        (144, "f", calibration),
        (224, "f", 70),
        (330, "h", position),
        (352, "3h", frames[0].shape[2], len(frames), 1),
        (454, "If", SCAN_START - 3600, dose_bq),
        (466, "32s", b"Bq/ml"),
    ]:
        struct.pack_into(f">{code}", main, offset, *values)
    directory, body = [struct.pack(">4i", 31 - len(frames), 2, 0, len(frames))], b""
    for index, frame in enumerate(frames):
        scale = np.abs(frame).max() / 32000 / calibration
        header = bytearray(BLOCK)
        struct.pack_into(">5h", header, 0, 6, 3, *frame.shape)
        struct.pack_into(">f", header, 26, scale)
        times_ms = 1000 * durations_s[index], 1000 * sum(durations_s[:index])
        struct.pack_into(">3f2I", header, 34, *np.array(voxel_mm) / 10, *times_ms)
        struct.pack_into(">fI", header, 80, 1, corrections)
        stored = np.rint(frame / scale / calibration).astype(">i2").tobytes("F")
        first = 3 + len(body) // BLOCK
        body += header + stored + bytes(-len(stored) % BLOCK)
        directory.append(struct.pack(">4i", 0x01010001 + index, first, 2 + len(body) // BLOCK, 1))
    path.write_bytes(main + b"".join(directory).ljust(BLOCK, b"\0") + body)
    return path
