import csv
from types import SimpleNamespace

from graphrec_ray.report import write_table


def test_the_table_of_trials_holds_no_formula(tmp_path):
    facts = dict.fromkeys(("number", "score", "peak_epoch", "epoch", "seconds", "gpus"), 1)
    settings = {"embedding.name": "+A1.txt", "model.bias": -0.5}
    trial = SimpleNamespace(**facts, state="failed", worker="w", error="-B2", settings=settings)
    write_table([trial], tmp_path / "trials.csv")
    with (tmp_path / "trials.csv").open(newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["embedding.name"], row["model.bias"], row["error"]) == ("'+A1.txt", "-0.5", "'-B2")
