import copy
import io
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import graphrec
from graphrec import GraphrecError, InterestGraph, ResEmbedding

SIZE, DIM = 30, 6
SEQUENCES = np.random.default_rng(0).integers(1, SIZE - 2, size=(40, 6)).tolist()
HISTORY, ITEM = torch.tensor([[3, 7, 0], [7, 29, 4]]), torch.tensor([4, 12])
FLAT = {"embedding.l2": 0.5, "embedding.l2_count": None}


class Net(nn.Module):
    def __init__(self, size=SIZE, **options):
        super().__init__()
        self.inputs = nn.ModuleDict(
            {"item": nn.Embedding(size, DIM, **{"padding_idx": 0} | options)}
        )
        self.mix = nn.Linear(DIM, DIM)

    def forward(self, history=HISTORY, item=ITEM):
        table = self.inputs["item"]
        return (self.mix(table(history).sum(1)) * table(item)).sum(1)


class Tied(Net):
    def __init__(self):
        super().__init__()
        self.alias, self.twin = self.inputs["item"], nn.Embedding(SIZE, DIM, padding_idx=0)
        self.output = nn.Linear(DIM, SIZE)
        self.twin.weight = self.output.weight = self.direct = self.alias.weight

    def forward(self):
        user = self.alias(HISTORY).sum(1) + self.twin(ITEM)
        return self.output(user) + user @ self.direct.T


def attached(model=None, sequences=SEQUENCES, *name, **options):
    model = Net() if model is None else model
    table = graphrec.attach(model, "inputs.item", sequences, *name, **options)
    for parameter in table.parameters():
        nn.init.normal_(parameter, std=0.3)
    return model, table


def gradients(model, loss):
    model.zero_grad()
    loss.backward()
    trained = {name: each for name, each in model.named_parameters() if each.requires_grad}
    return {name: each.grad.to_dense().clone() for name, each in trained.items()}


def test_it_is_the_embedding_that_one_would_build_by_hand():
    model, table = attached(None, SEQUENCES, "res-attention", config={"graph.k": 3, **FLAT})
    edges = table.items.adjacency
    assert edges.offsets.diff().max() == 3
    rows = (edges.weights.numpy(), edges.neighbours.numpy(), edges.offsets.numpy())
    full = InterestGraph.from_sequences(SEQUENCES, SIZE, k=SIZE).to_scipy()
    kept = type(full)(rows, shape=full.shape)
    assert (kept != full.multiply(kept > 0)).nnz == 0

    by_hand = copy.deepcopy(model)
    items = ResEmbedding(InterestGraph.from_scipy(kept), DIM, l2=0.5, padding_idx=0)
    items.basis, items.residual = map(copy.deepcopy, (table.items.basis, table.items.residual))
    by_hand.inputs["item"] = items
    assert_close(model(), by_hand())
    ours = gradients(model, model().mean())
    theirs = gradients(by_hand, by_hand().mean() + items.penalty())
    assert_close(list(ours.values()), list(theirs.values()))


@pytest.mark.parametrize(("reduction", "scale"), [("mean", 1), ("sum", 2)])
@pytest.mark.parametrize("asked", [False, True])
@pytest.mark.parametrize("sparse", [False, True])
def test_the_penalty_is_paid_once_a_step(reduction, scale, asked, sparse, device):
    model, table = attached(Net(sparse=sparse).to(device), reduction=reduction, config=FLAT)
    residual, looked_up = table.items.residual, [3, 4, 7, 12, 29]
    expected = torch.zeros_like(residual)
    expected[looked_up] = scale * 0.5 * 2 * residual.detach()[looked_up] / len(looked_up)
    for _ in range(2):
        loss = 0 * model(HISTORY.to(device), ITEM.to(device)).sum()
        found = gradients(model, loss + table.penalty() if asked else loss)
        assert_close(found["inputs.item.items.residual"], expected)
        assert not found["inputs.item.items.basis"].any()
        assert residual.grad.is_sparse == sparse


def paid(table, loss):
    return gradients(table, 0 * loss)["items.residual"]


@pytest.mark.parametrize(
    "aside",
    [
        lambda model, table: model.eval(),  # DeepCTR-Torch goes on so after it has validated
        lambda model, table: table.penalty().item(),
        lambda model, table: torch.no_grad()(table)(ITEM.repeat(500)),
        lambda model, table: torch.autograd.grad(model().sum(), model.mix.weight),
        lambda model, table: model().sum().backward(),
    ],
)
def test_what_else_a_loop_does_leaves_the_penalty_as_it_is(aside):
    model, table = attached(reduction="sum")
    expected = paid(table, model().sum())
    aside(model, table)
    loss = model().sum()
    aside(model, table)
    assert expected.any()
    assert_close(paid(table, loss), expected)


def test_reading_the_whole_table_is_no_batch():
    tables = [attached(reduction=reduction)[1] for reduction in ("mean", "sum")]
    tables[1].load_state_dict(tables[0].state_dict())
    mean, summed = (paid(each, (each(ITEM) @ each.weight.T).sum()) for each in tables)
    assert_close(summed, len(ITEM) * mean)


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("asked", [False, True])
def test_checkpointed_segments_pay_once(reentrant, asked):
    model, table = attached()
    expected, x = paid(table, model().sum()), torch.ones((), requires_grad=True)
    loss = sum(
        checkpoint(lambda x, items=items: x * table(items).sum(), x, use_reentrant=reentrant)
        for items in (HISTORY, ITEM)
    )
    assert_close(
        gradients(table, 0 * loss + (asked and table.penalty()))["items.residual"], expected
    )


def test_a_model_may_change_the_vectors_in_place():
    _, table = attached(config=FLAT)
    gradients(table, table(ITEM).mul_(0).sum())
    assert_close(table.items.residual.grad[4], 0.5 * table.items.residual[4])


@pytest.mark.parametrize(
    "name", ["res", "res-gcn", "res-domains", "plain-l2", "item2vec", "node2vec"]
)
@pytest.mark.parametrize("sequences", [SEQUENCES[:3], []])
def test_a_state_dict_brings_its_graph(name, sequences):
    model, _ = attached(None, SEQUENCES, name)
    fresh, _ = attached(None, sequences, name)
    if not sequences:
        with pytest.raises(GraphrecError, match="no events"):
            fresh()
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    fresh.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert_close(fresh(), model())
    assert_close(gradients(fresh, fresh().sum()), gradients(model, model().sum()))


def test_a_state_dict_of_another_embedding_is_refused():
    with pytest.raises(GraphrecError, match=r"GCNCentral.*CentralLayer"):
        attached(None, [])[0].load_state_dict(attached(None, SEQUENCES, "res-gcn")[0].state_dict())


@pytest.mark.parametrize("kind", [Net, Tied])
def test_copies_are_independent(kind):
    model, _ = attached(kind())
    model.mix.requires_grad_(kind is Net)
    graphrec.freeze(copy.deepcopy(model))
    file = io.BytesIO()
    torch.save(model, file)
    pickled = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    for twin in (copy.deepcopy(model), pickled):
        assert_close(gradients(twin, twin().sum()), gradients(model, model().sum()))


@pytest.mark.parametrize("config", [None, {"embedding": "item2vec", "embedding.freeze": True}])
def test_padding_is_zero_and_nobodys_neighbour(config):
    padded = np.pad(SEQUENCES, ((0, 0), (0, 3)))
    tables = []
    for sequences in (SEQUENCES, padded, torch.tensor(padded)):
        torch.manual_seed(0)
        tables.append(attached(None, sequences, config=config)[1].weight)
    assert not tables[0][0].any()
    assert_close(tables[1:], [tables[0]] * 2)


@pytest.mark.parametrize("sides", [(0, 3), (3, 0)])
def test_padding_that_was_not_declared_is_noticed(sides):
    padded = np.pad(SEQUENCES, ((0, 0), sides))
    with pytest.raises(GraphrecError, match="padding_idx=0"):
        attached(Net(padding_idx=None), padded)
    assert not attached(Net(padding_idx=None), padded, padding_idx=0)[1].weight[0].any()


def test_tied_uses_stay_tied():
    model, table = attached(Tied())
    assert model.alias is model.twin is table
    user = table(HISTORY).sum(1) + table(ITEM)
    assert_close(model(), 2 * user @ table.weight.T + model.output.bias)
    assert {*model.parameters()} == {
        *table.parameters(),
        *model.mix.parameters(),
        model.output.bias,
    }

    before = model().detach()
    graphrec.freeze(model)
    assert model.alias.weight is model.twin.weight is model.output.weight is model.direct
    assert (type(model), type(model.output)) == (Tied, nn.Linear)
    plain = Tied()
    plain.load_state_dict(model.state_dict())
    assert_close([model(), plain()], [before, before])


@pytest.mark.parametrize("start", [0, 4, 10])
def test_other_fields_of_a_fused_table_are_left_alone(start):
    model, rows = Net(SIZE + 10, padding_idx=start), range(start, start + SIZE)
    before, others = model.inputs.item.weight.detach(), [*range(start), *range(rows.stop, 40)]
    table = graphrec.attach(model, "inputs.item", SEQUENCES, rows=slice(start, rows.stop))
    whole = table.weight
    assert_close(whole[others], before[others])
    assert_close(whole[rows], table.items.weight)
    assert not whole[start].any()
    indices = torch.randint(40, (5, 7))
    assert_close(table(indices), whole[indices])
    assert_close(table(torch.tensor(start + 1)), whole[start + 1])
    assert_close(table.freeze().weight, whole)
    table(indices).sum().backward()
    assert_close(table.others.weight.grad[:, 0], indices.ravel().bincount(None, 40)[others].float())


def test_an_optimiser_built_earlier_trains_the_new_table_without_decay():
    model, bystander = Net(), torch.optim.SGD(Net().parameters(), 0.1, weight_decay=0.5)
    optimiser = torch.optim.SGD(model.parameters(), 0.1, weight_decay=0.5)
    _, table = attached(model, config={"embedding.l2": 0})
    basis, mix = table.items.basis.detach().clone(), model.mix.weight.detach().clone()
    found = gradients(model, model().sum())
    optimiser.step()
    assert_close(table.items.basis, basis - 0.1 * found["inputs.item.items.basis"])
    assert_close(model.mix.weight, 0.95 * mix - 0.1 * found["mix.weight"])
    assert len(bystander.param_groups) == 1


def test_an_optimisers_state_fits_whether_it_was_built_before_or_after():
    model = Net()
    before = torch.optim.Adam(model.named_parameters())
    attached(model)
    before.step()
    assert before.param_groups == torch.optim.Adam(model.named_parameters()).param_groups


@pytest.mark.parametrize(
    "schedule",
    [
        lambda optimiser: torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: 0.5**step),
        lambda optimiser: torch.optim.lr_scheduler.CyclicLR(optimiser, 0.1, 0.2, 2),
        lambda optimiser: torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimiser, 3),
    ],
)
@pytest.mark.parametrize("asked", [False, True])
def test_a_scheduler_built_earlier_sets_the_new_tables_rate(schedule, asked):
    model = Net()
    optimiser = torch.optim.SGD(model.parameters(), 0.1, weight_decay=0.5)
    scheduler = schedule(optimiser)
    _, table = attached(model)
    if asked:
        table.spare_from_decay(optimiser)
    optimiser.step()
    scheduler.step()
    (rate,), basis = scheduler.get_last_lr(), table.items.basis.detach().clone()
    found = gradients(model, model().sum())
    optimiser.step()
    assert rate != 0.1
    assert_close(table.items.basis, basis - rate * found["inputs.item.items.basis"])


def test_precision_follows_the_model(device):
    model, _ = attached()
    expected = gradients(model, model().sum())
    for wide in (copy.deepcopy(model).to(device, torch.float64), attached(Net().double())[0]):
        wide.to(device).load_state_dict(model.state_dict())
        found = gradients(wide, wide(HISTORY.to(device), ITEM.to(device)).sum())
        assert_close({name: each.float().cpu() for name, each in found.items()}, expected)
    assert_close(model(), copy.deepcopy(model).bfloat16()().float(), atol=0.1, rtol=0.05)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_under_autocast(dtype):
    model, table = attached()
    expected = gradients(model, model().sum())
    with torch.autocast("cpu", dtype):
        assert table(ITEM).dtype == torch.float32
        loss = model().sum()
    if dtype == torch.float16:
        with pytest.raises(GraphrecError, match=r"add the attached table's penalty\(\)"):
            loss.backward(retain_graph=True)
        loss = loss + table.penalty()
    assert_close(gradients(model, loss), expected, atol=0.05, rtol=0.05)


@pytest.mark.filterwarnings("ignore")
def test_under_torch_compile():
    model, _ = attached()
    compiled = torch.compile(model, backend="aot_eager")
    for history in (HISTORY, HISTORY[:, :2] + 0):
        expected = gradients(model, model(history).sum())
        assert_close(gradients(model, compiled(history).sum()), expected)


def train_as_rank(rank, folder, model):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    torch.distributed.init_process_group("gloo", f"file://{folder}/meet", rank=rank, world_size=2)
    shared = nn.parallel.DistributedDataParallel(model)
    for _ in range(2):
        found = gradients(model, shared(HISTORY[rank, None], ITEM[rank, None]).sum())
    torch.save(found, folder / f"{rank}.pt")
    torch.distributed.barrier()
    os._exit(0)  # gloo can deadlock on the GIL while it is torn down


def test_two_processes_average_their_gradients_and_penalties(tmp_path):
    model, _ = attached()
    torch.save(model.state_dict(), tmp_path / "model.pt")
    ranks = [subprocess.Popen([sys.executable, __file__, rank, tmp_path]) for rank in "01"]
    assert [each.wait(120) for each in ranks] == [0, 0]
    alone = [gradients(model, model(HISTORY[r, None], ITEM[r, None]).sum()) for r in (0, 1)]
    expected = {name: (alone[0][name] + alone[1][name]) / 2 for name in alone[0]}
    assert_close([torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1)], [expected] * 2)


def test_a_frozen_model_needs_no_graphrec():
    model, table = attached(Net().eval())
    before = model()
    assert type(graphrec.freeze(table)) is nn.Embedding and model.inputs.item is table
    frozen = graphrec.freeze(model).inputs
    assert_close(model(), before)
    assert (frozen.item.padding_idx, frozen.item.training) == (0, False)
    torch.save(frozen, file := io.BytesIO())
    assert b"graphrec" not in file.getvalue()


def test_an_embedding_that_was_built_in_by_hand_freezes_too():
    model = nn.Sequential(ResEmbedding(InterestGraph.from_sequences(SEQUENCES, SIZE), DIM))
    before = model(HISTORY)
    assert type(graphrec.freeze(model)[0]) is nn.Embedding
    assert_close(model(HISTORY), before)
    with pytest.raises(GraphrecError, match="no graphrec embedding"):
        graphrec.freeze(model)


def test_a_frozen_table_takes_only_frozen_vectors():
    with pytest.raises(GraphrecError, match="is frozen"):
        attached(Net(_freeze=True))
    _, table = attached(Net(_freeze=True), SEQUENCES, "item2vec", config={"embedding.freeze": True})
    assert not table(ITEM).requires_grad


def test_a_file_of_vectors_is_matched_by_raw_ids(tmp_path):
    (tmp_path / "own.txt").write_text("2 2\nb 1 0\na -1 0\n")
    model = nn.Sequential(nn.Embedding(3, 2))
    table = graphrec.attach(model, "0", [[0, 1]], str(tmp_path / "own.txt"), ids="abc")
    assert table.weight.tolist() == [[-0.5, 0], [0.5, 0], [0, 0]]


@pytest.mark.parametrize("name", ["res", "res-gcn", "res-domains", "node2vec"])
@pytest.mark.parametrize("setting", [{"graph.k": 1}, {"graph.window": 1}], ids=str)
def test_graph_settings_reach_each_embedding_that_reads_a_graph(name, setting):
    usual, changed = (
        graphrec.attach(Net(), "inputs.item", SEQUENCES, name, seed=0, config=config).weight
        for config in (None, setting)
    )
    assert not torch.equal(usual, changed)


def test_a_retriever_gets_fewer_neighbours():
    ranking, retrieving = (
        attached(retrieves=retrieves)[1].items.adjacency.offsets.diff().max()
        for retrieves in (False, True)
    )
    assert ranking > retrieving == 12


@pytest.mark.parametrize("name", ["plain", "res", "item2vec"])
def test_a_seed_fixes_the_table_and_leaves_torchs_generator_alone(name):
    models = [Net() for _ in range(3)]
    generator = torch.get_rng_state()
    first, again, other = (
        graphrec.attach(model, "inputs.item", SEQUENCES, name, **options).weight
        for model, options in zip(
            models, [{"seed": 1}, {"config": {"seed": 1}}, {"seed": 2}], strict=True
        )
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), generator)


def test_a_table_that_scales_its_gradients_is_refused():
    with pytest.raises(GraphrecError, match="scale_grad_by_freq"):
        attached(Net(scale_grad_by_freq=True))


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("inputs.items", {}, "did you mean 'inputs.item'"),
        ("mix", {}, "must be an nn.Embedding"),
        ("inputs.item", {"sequences": [[1, SIZE]]}, "item index 30 is outside"),
        ("inputs.item", {"sequences": [["a", "b"]]}, "integer item indices"),
        ("inputs.item", {"rows": range(5, 31)}, "within the table's 30"),
        ("inputs.item", {"padding_idx": 30}, "padding_idx 30"),
        ("inputs.item", {"padding_idx": 3}, "not the table's own, 0"),
        ("inputs.item", {"embedding": "res-gnc"}, "did you mean 'res-gcn'"),
        ("inputs.item", {"config": {"embedding.dim": 4}}, "4 wide"),
        ("inputs.item", {"reduction": "none"}, "mean, sum"),
        ("inputs.item", {"ids": ["a"]}, "1 ids for 30 rows"),
        ("inputs.item", {"ids": ["a"] * SIZE}, "ids must be distinct"),
        ("inputs.item", {"ids": range(SIZE)}, "res reads no file"),
        ("inputs.item", {"config": {"training.epochs": 3}}, "not training.epochs"),
        ("inputs.item", {"config": {"model": "din"}}, "not model.name"),
        ("inputs.item", {"config": {"read": {"k_core": 5}}}, "not read.k_core"),
        ("inputs.item", {"config": {"device": "cpu"}}, "not device"),
        ("inputs.item", {"config": {"graph.half_life": 7}}, "needs a time column"),
        ("inputs.item", {"embedding": "plain", "config": {"graph.k": 3}}, "graph.k has no effect"),
        ("inputs.item", {"config": {"embedding": "siamese", "graph.window": 3}}, "reads no int"),
        (
            "inputs.item",
            {"embedding": "node2vec", "config": {"embedding.graph": "user-item", "graph.k": 3}},
            "graph.k has no effect",
        ),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_the_model_alone(path, options, message):
    model = Net()
    with pytest.raises(GraphrecError, match=message):
        graphrec.attach(model, path, **{"sequences": SEQUENCES} | options)
    assert type(model.inputs.item) is nn.Embedding


if __name__ == "__main__":
    from pathlib import Path

    worker, _ = attached(None, [])
    worker.load_state_dict(torch.load(Path(sys.argv[2]) / "model.pt"))
    train_as_rank(int(sys.argv[1]), Path(sys.argv[2]), worker)
