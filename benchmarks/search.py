"""A search of 24 trials with `din` on Beauty, against the same trials without Ray.

There each trial runs to its own early stop in a process of its own, as many at once as there are
cores. Neither side's time includes testing and refitting the winner.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import groupby

from harness import data_folder, describe_machine, events_of, report

from graphrec.jit import in_threads

VARIANTS = "res-attention,res-gcn,res-mean"
FIXED = {"training.averaging": 0, "training.patience": 8}
LOCAL_RUN = """
import json, sys
import graphrec
from graphrec.models.resolve import configure
from graphrec.data.splits import split
from graphrec.models.recipes import TrainingData
from graphrec.training.fitting import fitter_for
parts, config = split(graphrec.read(sys.argv[1])), resolve(json.loads(sys.argv[2]))
print(fitter_for(TrainingData(parts.train, config)).fit(parts.validation).validation)
"""


def overhead(trials: list[dict]) -> float:
    """The share of the workers' time, from the first one's start, that no trial had the use of.

    A worker counts until its last trial ends.
    """
    start, trials = min(t["started"] for t in trials), sorted(trials, key=lambda t: t["worker"])
    ends = [max(t["ended"] for t in own) for _, own in groupby(trials, lambda t: t["worker"])]
    held = sum(end - start for end in sorted(ends)[-(os.cpu_count() or 1) :])
    return 1 - sum(trial["seconds"] for trial in trials) / held


def main() -> None:
    log = str(events_of(data_folder(__doc__), "beauty"))
    describe_machine()
    with tempfile.TemporaryDirectory() as folder:
        command = ["tune", log, "-o", folder, "--model=din", "--json"]
        command += [f"--embedding={VARIANTS}", *(f"--set={k}={v}" for k, v in FIXED.items())]
        started = time.time()
        search = json.loads(subprocess.check_output([sys.executable, "-m", "graphrec", *command]))
        whole = time.time() - started
    trials = search["trials"]
    searching = max(trial["ended"] for trial in trials) - started
    print(f"defaults {trials[0]['score']:.4f}; test AUC {search['test']['auc']:.4f}; {whole:.0f} s")

    def alone(trial: dict) -> float:
        command = [sys.executable, "-c", LOCAL_RUN, log, json.dumps(FIXED | trial["settings"])]
        one_thread = {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}
        return float(subprocess.check_output(command, env=os.environ | one_thread))

    started = time.time()
    peaks = in_threads(alone, trials)
    plain, winner = time.time() - started, search["winner"]["score"]
    report("share of the time", searching / plain, "≤", 1 / 3, f"{searching:.0f} s of {plain:.0f}")
    report("AUC lost", max(peaks) - winner, "≤", 0.002, f"{winner:.4f} against {max(peaks):.4f}")
    report("Ray's overhead", overhead(trials), "≤", 0.1)


if __name__ == "__main__":
    main()
