"""BibTeX entries for the models' methods text."""

from neurobraid_plugins.connectomes.tangent import CITATION as TANGENT

STACKED = {
    **TANGENT,
    "wang2024": "@misc{wang2024, title={Revolutionizing Disease Diagnosis with simultaneous functional {PET/MR} and "
    "Deeply Integrated Brain Metabolic, Hemodynamic, and Perfusion Networks}, author={Wang, Luoyu and Tao, Yitian and "
    "Yang, Qing and Liang, Yan and Liu, Siwei and Shi, Hongcheng and Shen, Dinggang and Zhang, Han}, year={2024}, "
    "howpublished={arXiv:2403.20058}}",
    "ding2023": "@misc{ding2023, title={Parkinson Disease Classification Using Contrastive Graph Cross-View Learning "
    "with Multimodal Fusion of {SPECT} Images and Clinical Features}, author={Ding, Jun-En and Hsu, Chien-Chin and "
    "Liu, Feng}, year={2023}, howpublished={arXiv:2311.14902}}",
    "wolpert1992": "@article{wolpert1992, title={Stacked generalization}, author={Wolpert, David H.}, "
    "journal={Neural Networks}, volume={5}, pages={241--259}, year={1992}}",
    "rahimi2007": "@inproceedings{rahimi2007, title={Random features for large-scale kernel machines}, "
    "author={Rahimi, Ali and Recht, Benjamin}, booktitle={Advances in Neural Information Processing Systems}, "
    "volume={20}, year={2007}}",
    "hastie1993": "@article{hastie1993, title={Varying-coefficient models}, author={Hastie, Trevor and Tibshirani, "
    "Robert}, journal={Journal of the Royal Statistical Society, Series B}, volume={55}, pages={757--779}, "
    "year={1993}}",
}
