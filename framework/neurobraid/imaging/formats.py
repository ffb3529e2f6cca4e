"""What a file is, when it is no scan that can be read, and how to convert it."""

from pathlib import Path

COPY_AGAIN = "Copy or export it again."
UNPACK = "Unpack it, and give the folder or the image."
TO_NIFTI = "Convert it to NIfTI with"
NO_GEOMETRY = "It says nothing of where its voxels lie. Give the scan as NIfTI or DICOM."
DOWNLOAD = "Download the file itself."
INTERFILE = f"an Interfile image. {TO_NIFTI} (X)MedCon: medcon -f FILE -c nifti"
MINC = f"a MINC image. {TO_NIFTI} mnc2nii or nib-convert."
TAR = f"a tar archive. {UNPACK}"
PICTURE = 'a picture, not a volume. Give the scan as NIfTI or DICOM, or use the modality "image".'
BY_START = {
    (b"!INTERFILE", b"!interfile"): INTERFILE,
    (b"version https://git-lfs",): "a Git LFS pointer. Fetch the image with: git lfs pull",
    (b"/annex/objects/",): "a git-annex pointer. Fetch the image with: datalad get",
    (b"<!DOCTYPE html", b"<!doctype html", b"<html"): f"a web page, as a failed download leaves. {DOWNLOAD}",
    (b"NRRD",): f"an NRRD image. {TO_NIFTI} 3D Slicer or SimpleITK.",
    (b"CDF\x01", b"CDF\x02"): MINC,
    (b"%PDF",): "a PDF document. Give the scan itself.",
    (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"GIF8"): PICTURE,
    (b"7z\xbc\xaf",): f"a 7-Zip archive. {UNPACK}",
    (b"Rar!",): f"a RAR archive. {UNPACK}",
}
BY_ENDING = {
    (".i", ".i.hdr", ".v.hdr", ".h33", ".i33", ".hv"): INTERFILE,
    (".mnc", ".mnc.gz"): MINC,
    (".nhdr", ".mha", ".mhd"): f"an NRRD or MetaImage file. {TO_NIFTI} 3D Slicer or SimpleITK.",
    (".par", ".rec"): f"a Philips PAR/REC image. {TO_NIFTI} dcm2niix.",
    (".head", ".brik", ".brik.gz"): f"an AFNI data set. {TO_NIFTI} 3dAFNItoNIFTI.",
    (".mif", ".mif.gz"): f"an MRtrix image. {TO_NIFTI} mrconvert.",
    (".gii", ".dtseries.nii", ".dscalar.nii", ".dlabel.nii"): "surface data (GIFTI or CIFTI). Give a volume.",
    (".ptseries.nii", ".pconn.nii", ".dconn.nii"): "a CIFTI series or matrix. Give a volume.",
    (".s", ".s.hdr", ".l64", ".bf", ".ptd", ".blf"): "raw scanner data. Give the reconstructed image.",
    (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz"): TAR,
    (".dcm.gz", ".ima.gz"): "a DICOM file packed with gzip. Unpack the series with gunzip, and give its folder.",
    (".bz2", ".xz", ".zst", ".iso"): f"a packed file. {UNPACK}",
    (".npy", ".npz", ".mat", ".h5", ".pt"): f"a bare array. {NO_GEOMETRY}",
    (".csv", ".tsv", ".xlsx", ".xls"): 'a table. Give a scan, or use the modality "tabular" or "matrix".',
    (".json", ".xml"): "a sidecar. Give the image that it describes.",
}
TO_CONVERT = tuple(ending for endings, text in BY_ENDING.items() if TO_NIFTI in text for ending in endings)
"""The endings of scans that a converter makes readable."""


def unread(path: Path) -> str | None:
    """What the file is and what to do, as in "a MINC image. Convert it ...". None for a kind that is not known."""
    with path.open("rb") as file:
        start = file.read(32)
    by_start = (text for starts, text in BY_START.items() if start.startswith(starts))
    by_ending = (text for endings, text in BY_ENDING.items() if path.name.lower().endswith(endings))
    return next(by_start, None) or next(by_ending, None)
