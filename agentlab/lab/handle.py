"""The `Lab` class, put together from one set of methods per area."""

import os
from typing import Self

from agentlab.lab.agents import AgentMethods
from agentlab.lab.analysis import AnalysisMethods
from agentlab.lab.evaluation import EvaluationMethods
from agentlab.lab.labels import LabelMethods
from agentlab.lab.operations import OperationMethods
from agentlab.lab.scoring import ScoringMethods
from agentlab.lab.traces import TraceMethods
from agentlab.lab.transfer import TransferMethods
from agentlab.lab.tuning import TuningMethods
from agentlab.privacy import Privacy
from agentlab.store import Store
from agentlab.tracing.recording import stop_recording


class Lab(
    TraceMethods,
    LabelMethods,
    TransferMethods,
    AgentMethods,
    EvaluationMethods,
    ScoringMethods,
    AnalysisMethods,
    TuningMethods,
    OperationMethods,
):
    """One experiment, kept in one folder, which is made if it does not exist.

    Args:
        path: The folder.
        read_only: Refuse every write.
        privacy: What to mask before anything is stored. The lab keeps it, for whoever opens it later.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, read_only: bool = False, privacy: Privacy | None = None
    ) -> None:
        self.store = Store(path, read_only=read_only, privacy=privacy)

    def close(self) -> None:
        """Stop recording and watching, save what is queued and release the folder."""
        self._stop_watching()
        stop_recording(self.store)
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Lab({str(self.path)!r}{', read_only=True' if self.read_only else ''})"
