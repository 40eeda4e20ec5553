import ipaddress
from functools import partial

import pytest
import ray
from ray._private.node import Node
from ray._private.parameter import RayParams

import graphrec
from graphrec import GraphrecError
from graphrec_ray import Workers, connect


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


def test_two_nodes_train_as_one_process_does(log, tmp_path):
    def both(work):
        """One start of the workers serves every check."""

        def with_facts():
            import psutil
            from torch import distributed

            ends = [
                each.laddr.ip
                for each in psutil.Process().net_connections()
                if each.status == "LISTEN"
            ]
            facts = [None, None]
            distributed.all_gather_object(facts, (ray.get_runtime_context().get_node_id(), ends))
            tower = graphrec.train(log, "dssm", "plain", config=brief, workers=lambda own: own())
            return work(), tower, facts

        found[:] = Workers(2)(with_facts)
        return found[0]

    # With no dropout and no penalty, the halves' mean gradient is the whole batch's.
    config, found = {"training.max_epochs": 6, "training.batch_size": 200, "split": "last"}, []
    brief = {"training.max_epochs": 4, "split": "last"}
    train = partial(graphrec.train, log, "wide-deep", "plain", config=config)
    together, alone = train(workers=both, output=tmp_path), train()
    assert together.summary.validation == pytest.approx(alone.summary.validation, abs=0.002)
    pairs = log.users.ids[:50], log.items.ids[:50]
    assert graphrec.load(tmp_path).score(*pairs) == pytest.approx(alone.score(*pairs), abs=0.03)
    tower = graphrec.train(log, "dssm", "plain", config=brief)
    assert found[1].summary.validation == pytest.approx(tower.summary.validation, abs=0.02)
    nodes, listeners = zip(*found[2], strict=True)
    assert len(set(nodes)) == 2
    addresses = [ipaddress.ip_address(each) for own in listeners for each in own]
    assert all((getattr(each, "ipv4_mapped", None) or each).is_loopback for each in addresses)


def test_more_workers_than_fit_are_refused(log):
    with pytest.raises(GraphrecError, match="room for 2 workers"):
        graphrec.train(log, "pnn", workers=Workers(3))
