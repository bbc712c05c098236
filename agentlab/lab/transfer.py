"""Traces in and out of a lab."""

import os
from collections.abc import Mapping
from typing import Any, Literal

from agentlab.lab.base import LabBase
from agentlab.privacy import Privacy
from agentlab.tracing.recording import Recording, record
lazy from agentlab.formats.exporting import Exported, export
lazy from agentlab.formats.loading import Loaded, load
lazy from agentlab.formats.mlflow_live import load_experiment
lazy from agentlab.merging import merge
lazy from agentlab.tracing.otel import attach
lazy from agentlab.tracing.receiver import Receiver, receive


class TransferMethods(LabBase):
    """Traces in and out of a lab."""

    def load(self, source: Any, *, privacy: Privacy | None = None) -> Loaded:
        """Add traces and their assessments, finding the format from the content.

        Loading twice changes nothing. Bad records are left out with a warning, and the rest are kept.

        Args:
            source: A file, a folder, a glob pattern, a Polars or pandas frame, or a list of these or of
                records. The formats are MLflow, OTLP, Langfuse, Phoenix, OpenAI chat logs and tables of
                questions and answers; files may be compressed.
            privacy: What to mask before anything is stored.

        Raises:
            InputError: If nothing at all could be read.
        """
        return load(self.store, source, privacy)

    def load_mlflow(
        self,
        experiment: str,
        *,
        client: Any = None,
        filter_string: str | None = None,
        privacy: Privacy | None = None,
    ) -> Loaded:
        """Fetch the finished traces of a live MLflow experiment that this lab lacks, and new assessments.

        Args:
            experiment: Its name or id.
            client: An `MlflowClient` or a tracking URI; by default MLflow's current one.
            filter_string: A filter in MLflow's own search syntax.
            privacy: What to mask before anything is stored.
        """
        return load_experiment(self.store, experiment, client, filter_string, privacy)

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        format: Literal["mlflow", "otlp", "parquet", "csv", "xlsx"] | None = None,  # noqa: A002
        where: str | None = None,
        search: str | None = None,
        privacy: Privacy | None = None,
    ) -> Exported:
        """Write traces with their assessments to a file, which appears whole or not at all.

        MLflow, OTLP and Parquet files load back exactly. csv and xlsx hold one row per trace.

        Args:
            path: Ending in `.jsonl`, `.json`, `.pb`, `.parquet`, `.csv` or `.xlsx`. The first three may
                have `.gz` added.
            format: By default the ending decides, and JSON is MLflow's.
            where: A filter, as in `traces`.
            search: Text to find, as in `traces`.
            privacy: What to mask in the file; the lab is not changed.
        """
        return export(self.store, path, format, where, search, privacy)

    def merge(self, other: LabBase | str | os.PathLike[str]) -> Loaded:
        """Copy another lab's traces, assessments with their history, runs, datasets and other records.

        The other lab is only read, and merging twice changes nothing. An agent or a dataset whose
        versions differ between the labs comes in as `name (other lab)`, with its runs and tuning. Where
        each lab has changed any other record, this one's stays and the result names it.
        """
        return merge(self.store, other.store if isinstance(other, LabBase) else other)

    def receive(
        self,
        *,
        host: str = "127.0.0.1",
        port: int = 4318,
        token: str | None = None,
        privacy: Privacy | None = None,
    ) -> Receiver:
        """Accept OTLP/HTTP traces in the background. A request is acknowledged once it is stored.

        Args:
            host: Any but a loopback address needs a token.
            port: 0 takes a free one; the result's `url` has it.
            token: Senders must then add the header `Authorization: Bearer <token>`.
            privacy: What to mask before anything is stored.
        """
        return receive(self.store, host, port, token, privacy)

    def attach(
        self,
        provider: Any = None,
        *,
        version: str | None = None,
        tags: Mapping[str, bool | int | float | str] | None = None,
        privacy: Privacy | None = None,
    ) -> Recording:
        """Record from now on, as `record` does, and include the application's OpenTelemetry spans.

        Call it after the application has set up its provider, whose own exporters keep working.

        Args:
            provider: A `TracerProvider`; by default the global one, which is made if there is none.
            version: A label for the traces.
            tags: Tags for the traces.
            privacy: What to mask before anything is stored.
        """
        self.store.check_writable()
        attach(provider)
        return record(self.store, privacy=privacy, version=version, tags=tags)
