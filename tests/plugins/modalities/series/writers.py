"""Other toolboxes' files, written from their formats' descriptions and not by the libraries that read them."""

import struct

import h5py
import numpy as np


def mat73(path, **variables):
    """MATLAB 7.3: HDF5 behind a header of 512 bytes, with the axes reversed. A list is a cell array."""
    with h5py.File(path, "w", userblock_size=512) as file:
        cells = file.create_group("#refs#")

        def write(group, name, value):
            if isinstance(value, list):
                references = [write(cells, f"{name}{place}", cell).ref for place, cell in enumerate(value)]
                stored, kind = np.array(references, h5py.ref_dtype)[:, None], "cell"
            elif isinstance(value, str):
                stored, kind = np.array([list(map(ord, value))], np.uint16).T, "char"
            else:
                stored, kind = np.atleast_2d(value).T, "double"
            written = group.create_dataset(name, data=stored)
            written.attrs["MATLAB_class"] = np.bytes_(kind)
            return written

        for name, value in variables.items():
            write(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(116) + bytes(8) + b"\x00\x02IM")
    return path


def mat5(path, **variables):
    from scipy.io import savemat

    def stored(value):
        if not isinstance(value, list):
            return value
        cells = np.empty((1, len(value)), object)
        for place, cell in enumerate(value):
            cells[0, place] = cell
        return cells

    savemat(path, {name: stored(value) for name, value in variables.items()}, do_compression=True)
    return path


def cifti(path, values, names, step_s=None):
    """CIFTI-2: a NIfTI-2 header with XML in an extension. With ``step_s`` it is a ptseries, and otherwise a pconn."""
    parcels = "".join(
        f'<Parcel Name="{name}"><Vertices BrainStructure="CIFTI_STRUCTURE_CORTEX_LEFT">{vertex}</Vertices></Parcel>'
        for vertex, name in enumerate(names)
    )
    maps = (
        f'<MatrixIndicesMap AppliesToMatrixDimension="{"1" if step_s else "0,1"}" '
        'IndicesMapToDataType="CIFTI_INDEX_TYPE_PARCELS">'
        f'<Surface BrainStructure="CIFTI_STRUCTURE_CORTEX_LEFT" SurfaceNumberOfVertices="99"/>{parcels}'
        "</MatrixIndicesMap>"
    )
    if step_s:
        maps += (
            '<MatrixIndicesMap AppliesToMatrixDimension="0" IndicesMapToDataType="CIFTI_INDEX_TYPE_SERIES" '
            f'NumberOfSeriesPoints="{len(values)}" SeriesExponent="0" SeriesStart="0" SeriesStep="{step_s}" '
            'SeriesUnit="SECOND"/>'
        )
    xml = f'<CIFTI Version="2"><Matrix>{maps}</Matrix></CIFTI>'.encode()
    xml = xml.ljust((len(xml) + 23) // 16 * 16 - 8, b"\0")
    header = bytearray(544)
    struct.pack_into("<i8shh8q", header, 0, 540, b"n+2\0\r\n\x1a\n", 16, 32, 6, 1, 1, 1, 1, *values.shape, 1)
    struct.pack_into("<8dqd", header, 104, *[1.0] * 8, 552 + len(xml), 1.0)
    struct.pack_into("<i", header, 504, 3004 if step_s else 3003)
    header[540] = 1
    path.write_bytes(header + struct.pack("<ii", len(xml) + 8, 32) + xml + values.astype("<f4").tobytes("F"))
    return path


def netcc(path, names, **matrices):
    lines = [f"# {len(names)}  # Number of network ROIs", f"# {len(matrices)}  # Number of netcc matrices"]
    lines += ["# WITH_ROI_LABELS", "\t".join(f" {name:>10} " for name in names)]
    lines.append("\t".join(f" {10 * number:10} " for number in range(1, len(names) + 1)))
    for heading, matrix in matrices.items():
        lines += [f"# {heading}", *("\t".join(f"{value:12.4f}" for value in row) for row in matrix)]
    path.write_text("\n".join(lines) + "\n")
    return path


def roistats(path, values, *, brick="{}[?]", statistics=("Mean",)):
    """3dROIstats. Statistics other than the first hold nothing of use."""
    header = [f"{statistic}_{region + 1}  " for region in range(values.shape[1]) for statistic in statistics]
    lines = [["File", "Sub-brick", *header]]
    for volume, row in enumerate(values):
        cells = [f"{value:f}" if name == statistics[0] else "27" for value in row for name in statistics]
        lines.append(["errts+tlrc", brick.format(volume), *cells])
    path.write_text("".join("\t".join(line) + "\n" for line in lines))
    return path
