from . import scorers as scorers
from .case import Case as Case, Fault as Fault
from .dataset import Dataset as Dataset
from .policy import Policy as Policy
from .results import Result as Result, RunInfo as RunInfo
from .run import Run as Run
from .score import Metric as Metric, Score as Score
from .scoring import Scorer as Scorer, scorer as scorer
from .workspace import workdir as workdir
