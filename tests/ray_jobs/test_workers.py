import ipaddress
from types import SimpleNamespace

import numpy as np
import pytest
import ray
from ray._private.node import Node
from ray._private.parameter import RayParams

import graphrec
from graphrec import GraphrecError
from graphrec_ray import Workers, connect

RANKER = {"model": "wide-deep", "training.max_epochs": 6, "training.batch_size": 200}
CASES = {
    # With no dropout and no penalty, the halves' mean gradient is the whole batch's.
    "unregularised": RANKER | {"embedding.dropout": 0, "embedding.l2": 0},
    "penalised": RANKER | {"embedding.dropout": 0},
    "ranker": RANKER,
    "two-tower": {"model": "dssm", "training.max_epochs": 4},
}


@pytest.fixture(scope="module", autouse=True)
def _two_nodes(wait_for):
    with connect(num_cpus=1):
        address = ray.get_runtime_context().gcs_address
        worker = RayParams(gcs_address=address, num_cpus=1, node_ip_address="127.0.0.1")
        worker.update_if_absent(object_store_memory=10**8, min_worker_port=0, max_worker_port=0)
        node = Node(worker, head=False, shutdown_at_exit=False)
        wait_for(lambda: len(ray.nodes()) == 2, seconds=30)
        yield
        node.kill_all_processes(check_alive=False)


@pytest.fixture(scope="module")
def runs(log, tmp_path_factory):
    """Each case on the default embedding, `alone` and on two `workers`, which start only once."""
    pairs, folder = (log.users.ids[:50], log.items.ids[:50]), tmp_path_factory.mktemp("model")

    def train(case, **how):
        return graphrec.train(log, config=CASES[case] | {"split": "last"}, **how)

    def outcome(model):
        return SimpleNamespace(validation=model.summary.validation, scores=model.score(*pairs))

    def on_workers(work):
        def with_other_cases():
            import psutil
            from torch import distributed

            sockets, both = psutil.Process().net_connections(), [None, None]
            own = SimpleNamespace(
                node=ray.get_runtime_context().get_node_id(),
                listeners=[each.laddr.ip for each in sockets if each.status == "LISTEN"],
                cases={case: outcome(train(case, workers=lambda fit: fit())) for case in others},
            )
            distributed.all_gather_object(both, own)
            return work(), both

        result, workers[:] = Workers(2)(with_other_cases)
        return result

    (first, *others), workers = CASES, []
    train(first, workers=on_workers, output=folder)
    return SimpleNamespace(
        alone={case: outcome(train(case)) for case in CASES},
        together=workers[0].cases | {first: outcome(graphrec.load(folder))},
        workers=workers,
    )


@pytest.mark.parametrize("case", ["unregularised", "penalised"])
def test_two_nodes_train_as_one_process_does(runs, case):
    together, alone = runs.together[case], runs.alone[case]
    assert together.validation == pytest.approx(alone.validation, abs=0.002)
    assert together.scores == pytest.approx(alone.scores, abs=0.03)


@pytest.mark.parametrize("case", ["ranker", "two-tower"])
def test_with_dropout_the_workers_agree_and_do_as_well_as_one_process(runs, case):
    np.testing.assert_array_equal(*(worker.cases[case].scores for worker in runs.workers))
    assert runs.together[case].validation == pytest.approx(runs.alone[case].validation, abs=0.02)


def test_workers_take_a_node_each_and_listen_on_loopback(runs):
    assert len({worker.node for worker in runs.workers}) == 2
    addresses = [ipaddress.ip_address(each) for own in runs.workers for each in own.listeners]
    assert addresses
    assert all((getattr(each, "ipv4_mapped", None) or each).is_loopback for each in addresses)


def test_more_workers_than_fit_are_refused(log):
    with pytest.raises(GraphrecError, match="room for 2 workers"):
        graphrec.train(log, "pnn", workers=Workers(3))
