"""The long version of the test that kills processes: `python -m tests.benchmarks.crashes [KILLS] [SEED]`."""

import sys
import tempfile
from pathlib import Path

from tests.support.crashes import survive

if __name__ == "__main__":
    kills, seed = map(int, [*sys.argv[1:], *("200", "1")[len(sys.argv) - 1 :]])
    with tempfile.TemporaryDirectory() as folder:
        print(
            f"After {kills} kills, all of these were there exactly once:", survive(Path(folder), kills, seed)
        )
