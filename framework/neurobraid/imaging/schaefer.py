"""The Schaefer 2018 atlas with seven networks, at 2 mm.

Schaefer et al. (2018), Cerebral Cortex 28:3095-3114. The names are the authors' corrected ones of 16 September 2019,
which TemplateFlow's tables predate. They are under the MIT licence, copyright 2016 Computational Brain Imaging Group.
"""

from pathlib import Path

from neurobraid.imaging.downloads import templateflow_image

PARCELS = {"schaefer100": 100, "schaefer200": 200, "schaefer400": 400}
AREAS = {
    100: """
        LH_Vis:9 LH_SomMot:6 LH_DorsAttn_Post:6 LH_DorsAttn_PrCv:1 LH_DorsAttn_FEF:1 LH_SalVentAttn_ParOper:1
        LH_SalVentAttn_FrOperIns:2 LH_SalVentAttn_PFCl:1 LH_SalVentAttn_Med:3 LH_Limbic_OFC:1 LH_Limbic_TempPole:2
        LH_Cont_Par:1 LH_Cont_PFCl:1 LH_Cont_pCun:1 LH_Cont_Cing:1 LH_Default_Temp:2 LH_Default_Par:2 LH_Default_PFC:7
        LH_Default_pCunPCC:2 RH_Vis:8 RH_SomMot:8 RH_DorsAttn_Post:5 RH_DorsAttn_PrCv:1 RH_DorsAttn_FEF:1
        RH_SalVentAttn_TempOccPar:2 RH_SalVentAttn_FrOperIns:1 RH_SalVentAttn_Med:2 RH_Limbic_OFC:1
        RH_Limbic_TempPole:1 RH_Cont_Par:2 RH_Cont_PFCl:4 RH_Cont_Cing:1 RH_Cont_PFCmp:1 RH_Cont_pCun:1
        RH_Default_Par:1 RH_Default_Temp:3 RH_Default_PFCv:2 RH_Default_PFCdPFCm:3 RH_Default_pCunPCC:2
    """,
    200: """
        LH_Vis:14 LH_SomMot:16 LH_DorsAttn_Post:10 LH_DorsAttn_FEF:2 LH_DorsAttn_PrCv:1 LH_SalVentAttn_ParOper:3
        LH_SalVentAttn_FrOperIns:4 LH_SalVentAttn_PFCl:1 LH_SalVentAttn_Med:3 LH_Limbic_OFC:2 LH_Limbic_TempPole:4
        LH_Cont_Par:3 LH_Cont_Temp:1 LH_Cont_OFC:1 LH_Cont_PFCl:5 LH_Cont_pCun:1 LH_Cont_Cing:2 LH_Default_Temp:5
        LH_Default_Par:4 LH_Default_PFC:13 LH_Default_pCunPCC:4 LH_Default_PHC:1 RH_Vis:15 RH_SomMot:19
        RH_DorsAttn_Post:10 RH_DorsAttn_FEF:2 RH_DorsAttn_PrCv:1 RH_SalVentAttn_TempOccPar:3 RH_SalVentAttn_PrC:1
        RH_SalVentAttn_FrOperIns:4 RH_SalVentAttn_Med:3 RH_Limbic_OFC:3 RH_Limbic_TempPole:3 RH_Cont_Par:3
        RH_Cont_Temp:1 RH_Cont_PFCv:1 RH_Cont_PFCl:7 RH_Cont_pCun:1 RH_Cont_Cing:2 RH_Cont_PFCmp:2 RH_Default_Par:3
        RH_Default_Temp:5 RH_Default_PFCv:1 RH_Default_PFCdPFCm:7 RH_Default_pCunPCC:3
    """,
    400: """
        LH_Vis:31 LH_SomMot:37 LH_DorsAttn_Post:17 LH_DorsAttn_FEF:4 LH_DorsAttn_PrCv:2 LH_SalVentAttn_ParOper:4
        LH_SalVentAttn_TempOcc:1 LH_SalVentAttn_FrOperIns:9 LH_SalVentAttn_PFCl:1 LH_SalVentAttn_Med:7 LH_Limbic_OFC:5
        LH_Limbic_TempPole:8 LH_Cont_Par:6 LH_Cont_Temp:1 LH_Cont_OFC:1 LH_Cont_PFCl:8 LH_Cont_PFCv:1 LH_Cont_pCun:2
        LH_Cont_Cing:2 LH_Cont_PFCmp:1 LH_Default_Temp:10 LH_Default_Par:7 LH_Default_PFC:24 LH_Default_pCunPCC:11
        RH_Vis:30 RH_SomMot:40 RH_DorsAttn_Post:19 RH_DorsAttn_FEF:3 RH_DorsAttn_PrCv:1 RH_SalVentAttn_TempOccPar:7
        RH_SalVentAttn_PrC:1 RH_SalVentAttn_FrOperIns:8 RH_SalVentAttn_PFCl:1 RH_SalVentAttn_Med:8 RH_Limbic_OFC:6
        RH_Limbic_TempPole:7 RH_Cont_Par:6 RH_Cont_Temp:2 RH_Cont_PFCv:1 RH_Cont_PFCl:15 RH_Cont_pCun:2 RH_Cont_Cing:2
        RH_Cont_PFCmp:2 RH_Default_Par:5 RH_Default_Temp:8 RH_Default_PFCv:4 RH_Default_PFCdPFCm:13
        RH_Default_pCunPCC:9
    """,
}
"""The areas in label order, each with its number of parcels."""


def image_path(parcels: int, space: str) -> Path:
    """The label image for MNI152NLin6Asym or MNI152NLin2009cAsym, downloaded if it is not there yet."""
    description = f"{parcels}Parcels7Networks"
    file = f"tpl-{space}_res-02_atlas-Schaefer2018_desc-{description}_dseg.nii.gz"
    return templateflow_image(f"schaefer{parcels} in {space}", space, file)


def region_names(parcels: int) -> tuple[str, ...]:
    """The names in label order.

    >>> region_names(400)[158]
    '7Networks_LH_Default_Par_1'
    """
    areas = (area.split(":") for area in AREAS[parcels].split())
    return tuple(f"7Networks_{area}_{number + 1}" for area, count in areas for number in range(int(count)))
