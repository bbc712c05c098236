"""The command line: the demo, and what has to run outside a notebook."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from agentlab.errors import AgentlabError, NotFoundError
from agentlab.lab import Lab
lazy from agentlab import Model, demo
lazy from agentlab.analysis.gate import GateError
lazy from agentlab.evaluation.online.command import watch
lazy from agentlab.tracing.receiver import serve


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 1 for a failed gate, 2 for a mistake, 130 when interrupted."""
    options = vars(_parser().parse_args(arguments))
    try:
        return options.pop("command")(**options) or 0
    except AgentlabError as error:
        print(f"agentlab: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _demo(folder: Path, live: bool, tune: bool, open_lab: bool, model: str | None) -> None:
    demo.run(folder, live=live, tune=tune, open_lab=open_lab, model=Model(model) if model else None)


def _receive(lab: Path, host: str, port: int) -> None:
    # From the environment only: other users of a machine can read a command line.
    serve(Lab(lab).store, host, port, os.environ.get("AGENTLAB_TOKEN") or None)


def _watch(lab: Path, models: list[str], scorers: list[str], once: bool) -> int:
    if not lab.is_dir():
        raise NotFoundError(f"There is no lab at {lab}.")
    return watch(Lab(lab).store, models=models, scorers=scorers, once=once)


def _gate(lab: Path, tag: str, **limits: object) -> int:
    try:
        print(Lab(lab, read_only=True).gate(tag, **limits))  # type: ignore[arg-type]
    except GateError as error:
        print(error.gate)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="agentlab", description="Debug, evaluate and tune LLM agents.")
    parser.add_argument("--version", action="version", version=version("agentlab"))
    commands = parser.add_subparsers(required=True, title="commands")

    def command(name: str, function: object, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(command=function)
        if name != "demo":
            added.add_argument("lab", type=Path, help="the lab's folder")
        return added

    add = command(
        "demo", _demo, "Compare two versions of an example agent, and write notebooks."
    ).add_argument
    add("folder", nargs="?", type=Path, default=Path("agentlab-demo"), help="default: %(default)s")
    add("--live", action="store_true", help="run the agent and the judges afresh on a model")
    add("--tune", action="store_true", help="run a round of tuning on a model")
    add("--model", metavar="NAME", help="a model at OPENAI_BASE_URL, in place of the embedded one")
    add("--open", action="store_true", dest="open_lab", help="then start JupyterLab on the tour")

    add = command("receive", _receive, "Store the traces that OTLP/HTTP exporters send.").add_argument
    add("--host", default="127.0.0.1", help="any other than loopback needs a token in AGENTLAB_TOKEN")
    add("--port", type=int, default=4318, help="default: %(default)s")

    add = command("watch", _watch, "Score new traces with the lab's saved scorers.").add_argument
    add("--model", action="append", default=[], dest="models", metavar="NAME=MODEL", help="a judge's model")
    add("--scorers", action="append", default=[], metavar="FILE.py", help="a file that defines code scorers")
    add("--once", action="store_true", help="score what is waiting, then end")

    add = command("gate", _gate, "Exit with 1, and the reasons, unless a run is fit to release.").add_argument
    add("tag", metavar="version", help="a version tag or a run")
    add("--min-pass-rate", type=float, metavar="RATE", help="from 0 to 1")
    add("--baseline", metavar="VERSION", help="what it must not be worse than")
    add("--margin", type=float, default=0.0, help="the fall in pass rate allowed, such as 0.02")
    add(
        "--veto",
        action="append",
        default=[],
        dest="vetoes",
        metavar="SCORER",
        help="one that must never fail",
    )
    add("--confident", action="store_true", help="hold the lower end of each interval to the limit")
    add("--agent", help="where a tag is used by several agents")
    add("--dataset", help="where a tag has runs on several datasets")
    return parser
