import numpy as np
import pytest

import graphrec
from graphrec import Simulator


def test_a_period_stays_inside_one_domain(histories_of):
    simulator = Simulator(events=3000, items=300, domains=15, period=4, noise=0, interests=2)
    histories = histories_of(simulator.log()).values()
    domains = [simulator.item_domains[[int(item[1:]) for item in items]] for items in histories]
    assert all(len(set(own[n : n + 4])) == 1 for own in domains for n in range(0, len(own), 4))
    assert max(len(set(own)) for own in domains) == 2
    assert np.mean([len(own) for own in domains]) == pytest.approx(12, rel=0.15)


def test_the_seed_decides_the_log():
    first, again, other = (Simulator(events=500, seed=n).log().fingerprint() for n in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("name", ["log.csv", "log.csv.gz", "log.parquet"])
def test_a_file_written_in_chunks_holds_the_same_log(tmp_path, monkeypatch, name):
    monkeypatch.setattr("graphrec.data.datasets.simulator._EVENTS_PER_CHUNK", 300)
    simulator = Simulator(events=1000)
    simulator.write(tmp_path / name)
    log = graphrec.read(tmp_path / name)
    assert (len(log), log.fingerprint()) == (1000, simulator.log().fingerprint())
