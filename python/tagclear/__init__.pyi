# The public API. lazy_loader reads this stub and imports each name on first use.
from .core.model import Model as Model
from .preprocessing.models import load_model as load_model
from .runtime.errors import TagclearError as TagclearError
from .runtime.errors import TagclearWarning as TagclearWarning
from .workflows.bulk.api import call_peaks as call_peaks
from .workflows.bulk.api import correct_bulk as correct_bulk
from .workflows.bulk.result import BulkResult as BulkResult
from .workflows.cells.api import correct_cells as correct_cells
from .workflows.cells.result import CellResult as CellResult
from .workflows.count_result import CountResult as CountResult
from .workflows.counting.api import count_regions as count_regions
from .workflows.differential.api import differential_marks as differential_marks
from .workflows.differential.result import DifferentialResult as DifferentialResult
from .workflows.locus.api import plot_locus as plot_locus
from .workflows.normalization.api import NormalizedMarks as NormalizedMarks
from .workflows.normalization.api import normalize_marks as normalize_marks
from .workflows.normalization.comparison.api import Comparison as Comparison
from .workflows.normalization.comparison.api import compare_normalizations as compare_normalizations
from .workflows.normalization.comparison.api import evaluate_normalization as evaluate_normalization
from .workflows.normalization.matrix_peaks import call_matrix_peaks as call_matrix_peaks
from .workflows.normalization.reference import fit_reference as fit_reference
from .workflows.normalization.serialization import Reference as Reference
from .workflows.qc.api import bias_qc as bias_qc
from .workflows.report import Report as Report
from .workflows.simulate.api import Simulation as Simulation
from .workflows.simulate.api import simulate_bulk as simulate_bulk
from .workflows.simulate.api import simulate_cells as simulate_cells
from .workflows.simulate.api import simulate_marks as simulate_marks
from .workflows.study.api import run_study as run_study
from .workflows.study.result import StudyResult as StudyResult
from .workflows.training.api import TrainResult as TrainResult
from .workflows.training.api import train_model as train_model
from .workflows.training.evaluation import evaluate_model as evaluate_model

__version__: str
from .io.bedtool import as_bedtool as as_bedtool
