"""Multi-view diffusion maps with adaptive bandwidths, and the diffusion-maps kernel."""

from grabmdm_core.datasets.dataset import Dataset
from grabmdm_core.datasets.samples import load_sample
from grabmdm_core.datasets.simulators import simulate
from grabmdm_core.diffusion.heat import empirical_heat_kernel
from grabmdm_core.diffusion.regression import DiffusionKernelRidge
from grabmdm_core.errors import ConfoundingWarning, InputError
from grabmdm_core.io.csv_writer import write_csv
from grabmdm_core.io.questions import Question
from grabmdm_core.io.reader import read_views
from grabmdm_core.multiview.added_noise import add_noise
from grabmdm_core.multiview.estimators import GRABMDM, GRABMDMClustering
from grabmdm_core.multiview.method import Method
from grabmdm_core.prediction.classifier import GRABMDMClassifier
from grabmdm_core.preprocessing.preparation import Preparation

__version__ = "0.2.0"
__all__ = [
    "GRABMDM",
    "ConfoundingWarning",
    "Dataset",
    "DiffusionKernelRidge",
    "GRABMDMClassifier",
    "GRABMDMClustering",
    "InputError",
    "Method",
    "Preparation",
    "Question",
    "add_noise",
    "empirical_heat_kernel",
    "load_sample",
    "read_views",
    "simulate",
    "write_csv",
]
