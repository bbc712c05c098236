"""`agentlab watch`: a watcher in a process of its own."""

import runpy
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from agentlab.errors import InputError
from agentlab.evaluation.online.saved import SavedScorers
from agentlab.evaluation.online.watcher import Watcher
from agentlab.evaluation.scoring import Scorer
from agentlab.models import Model, Models
from agentlab.store import Store


def watch(
    store: Store, models: Sequence[str] = (), scorers: Sequence[str] = (), *, once: bool = False
) -> int:
    """Watch until interrupted, and return the exit code: 1 if a scorer could not run or, with `once`, failed.

    Args:
        store: The lab.
        models: `NAME=MODEL` at the endpoint of the `OPENAI_*` variables, `NAME=local`, or `MODEL` alone.
        scorers: Python files to run. Each scorer that they define can be used, and each `Model` by the
            name of its variable.
        once: Score what is due and return.
    """
    offered, code = Models(), {}
    for path in scorers:
        if not Path(path).is_file():
            raise InputError(f"There is no file {path!r}; give a Python file that defines your scorers.")
        for name, value in runpy.run_path(path).items():
            if isinstance(value, Model):
                offered.add(name, value)
            elif isinstance(value, Scorer):
                code[value.name] = value
    for given in models:
        name, _, model = given.partition("=")
        offered.add(name, Model.local() if (model or name) == "local" else Model(model or name))
    watcher = Watcher(store, offered, code)
    enabled = [saved.name for saved in SavedScorers(store).list() if saved.enabled]
    print(f"Watching {store.path} with {', '.join(enabled) or 'no scorer switched on yet'}.", flush=True)
    if once:
        watcher.poll()
    else:
        with suppress(KeyboardInterrupt), watcher.start():
            while watcher.running:
                time.sleep(0.5)
    print(f"Wrote {watcher.scored:,} scores and {watcher.errors:,} errors.")
    return int(bool(watcher.problems or (once and watcher.errors)))
