"""How scans were registered, in prose for a paper. It is read off their quality records."""

from collections.abc import Sequence

from neurobraid.quality import Record

BY_AFFINE = "Registered to MNI space by an affine map."
BY_ANATOMY = "Fitted rigidly to the person's T1 scan, and followed its deformable warp to MNI space."
CITATIONS = {
    "vanleemput1999": """@article{vanleemput1999,
  author = {Van Leemput, Koen and Maes, Frederik and Vandermeulen, Dirk and Suetens, Paul},
  title = {Automated model-based bias field correction of {MR} images of the brain},
  journal = {IEEE Transactions on Medical Imaging},
  volume = {18},
  pages = {885--896},
  year = {1999}
}""",
    "vercauteren2009": """@article{vercauteren2009,
  author = {Vercauteren, Tom and Pennec, Xavier and Perchant, Aymeric and Ayache, Nicholas},
  title = {Diffeomorphic demons: efficient non-parametric image registration},
  journal = {NeuroImage},
  volume = {45},
  pages = {S61--S72},
  year = {2009}
}""",
    "fonov2011": """@article{fonov2011,
  author = {Fonov, Vladimir and Evans, Alan C. and Botteron, Kelly and Almli, C. Robert and McKinstry, Robert C. and
    Collins, D. Louis},
  title = {Unbiased average age-appropriate atlases for pediatric studies},
  journal = {NeuroImage},
  volume = {54},
  pages = {313--327},
  year = {2011}
}""",
    "esteban2019": """@article{esteban2019,
  author = {Esteban, Oscar and Markiewicz, Christopher J. and Blair, Ross W. and others},
  title = {{fMRIPrep}: a robust preprocessing pipeline for functional {MRI}},
  journal = {Nature Methods},
  volume = {16},
  pages = {111--116},
  year = {2019}
}""",
}


def registration_methods(records: Sequence[Record]) -> str:
    """Sentences that cite ``CITATIONS`` as [@key]. Empty if none of the scans was registered."""
    ways = {
        BY_AFFINE: "registered to the ICBM 2009a template [@fonov2011] by the affine map under which a regression on "
        "its tissue maps left the least variance unexplained",
        BY_ANATOMY: "registered rigidly to the same person's T1-weighted scan, which was corrected for intensity bias "
        "[@vanleemput1999] and warped to the ICBM 2009a template [@fonov2011] by diffeomorphic demons "
        "[@vercauteren2009]",
    }
    sentences = []
    for note, words in ways.items():
        count = sum(note in record.notes for record in records)
        if count and count == len(records):
            sentences.append(f"The images were {words}.")
        elif count:
            sentences.append(f"Of the {len(records)} images, {count} {'was' if count == 1 else 'were'} {words}.")
    return " ".join(sentences)
