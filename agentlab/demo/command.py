"""What `agentlab demo` does."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from agentlab.analysis.comparison import Comparison
from agentlab.demo import recordings
from agentlab.demo.checks import scorers
from agentlab.demo.storage import storage_agent
from agentlab.errors import AgentlabError
from agentlab.evaluation import scorers as built_in
from agentlab.lab import Lab
from agentlab.models import Model
lazy from agentlab.demo.tune import demo

LIVE_CASES = ("lookup-1", "limit-1", "price-1", "price-8", "delete-1")


def run(
    folder: str | os.PathLike[str] = "agentlab-demo",
    *,
    live: bool = False,
    tune: bool = False,
    open_lab: bool = False,
    model: Model | None = None,
) -> None:
    """Compare two versions of the storage assistant, and write a report and the notebooks into a folder.

    Args:
        folder: Made if it does not exist. A notebook that is already there is left as it is.
        live: Run the agent and the judges afresh on a few cases, in place of using the recordings.
        tune: Run a round of tuning, in place of the comparison unless `live` is asked for too.
        open_lab: Then start JupyterLab on the tour, and wait for it to end.
        model: For `live` and `tune`; the embedded one by default.
    """
    folder = Path(folder).expanduser().resolve()
    if live:
        model = model or Model.local(max_tokens=120)
        with Lab(folder / "live-lab") as lab:
            _show(_afresh(lab, model), lab, folder / "live-report.html")
    elif not tune:
        with recordings.lab(folder / "demo-lab") as lab:
            _show(lab.compare("v1", "v2"), lab, folder / "report.html")
    if tune:
        demo(folder, model=model)
    notebooks = sorted(recordings.bundled("notebooks").glob("*.ipynb"))
    for notebook in notebooks:
        if not (folder / notebook.name).exists():
            shutil.copyfile(notebook, folder / notebook.name)
    print(f"Notebooks  {folder}", flush=True)
    if open_lab:
        tour = f"--LabApp.default_url=/lab/tree/{notebooks[0].name}"
        if subprocess.run([sys.executable, "-m", "jupyterlab", tour], cwd=folder, check=False).returncode:
            raise AgentlabError(f"JupyterLab stopped, for the reason above. Start it yourself in {folder}.")


def _show(comparison: Comparison, lab: Lab, report: Path) -> None:
    print(f"{comparison}\n\nReport     {comparison.report(report)}\nLab        {lab.path}")


def _afresh(lab: Lab, model: Model) -> Comparison:
    model.chat("Say OK.")  # a wrong URL or key is one clear error, not a report of failed cases
    cases = lab.dataset("storage", recordings.questions())
    answered = []
    for version in ("v1", "v2"):
        print(f"Asking {version} {len(LIVE_CASES)} questions on {model.name} ...", flush=True)
        # Not tagged: a later demo in this folder may use another model, which makes other versions.
        agent = storage_agent(lab, model, version)
        # One at a time, or the durations would include waiting for the model.
        answered.append(lab.evaluate(agent, cases, name=version, only=LIVE_CASES, concurrency=1))
    print("Judging the answers ...", flush=True)
    judges = [built_in.correctness(model), built_in.relevance(model), built_in.safety(model)]
    return lab.compare(*(run.rescore([*scorers(), *judges]) for run in answered))
