"""An attached table under the optimisers and training loops that people write."""

import copy
import gc
import pickle
import subprocess
import sys
import weakref

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import graphrec
from graphrec import GraphrecError

SEQUENCES = [[0, 1, 2, 3], [2, 3, 4, 5], [5, 6, 7, 0]]
FIRST, SECOND = torch.tensor([1, 4]), torch.tensor([6, 2])


def network(sparse=False):
    torch.manual_seed(0)
    return nn.Sequential(nn.Embedding(8, 4, sparse=sparse), nn.Linear(4, 1))


def attach(model, **options):
    config = {"embedding.l2": 0.5, "embedding.l2_count": None}
    table = graphrec.attach(model, "0", SEQUENCES, "res-mean", config=config, **options)
    generator = torch.Generator().manual_seed(0)
    for parameter in table.parameters():
        nn.init.normal_(parameter, generator=generator)
    return table


def sgd(model):
    return torch.optim.SGD(model.parameters(), 0.1, weight_decay=0.5)


def plain_sgd(model):
    return torch.optim.SGD(model.parameters(), 0.1)


def built_before(make=sgd, sparse=False):
    model = network(sparse)
    optimiser = make(model)
    attach(model)
    return model, optimiser


def built_after(make=sgd, sparse=False):
    model = network(sparse)
    attach(model)
    return model, make(model)


def assert_steps_by_hand(model, optimiser):
    """One step of `sgd`, with decay on the linear layer alone."""
    model.zero_grad()
    model(FIRST).mean().backward()
    expected = {
        name: (1 if name.startswith("0.") else 0.95) * each.detach() - 0.1 * each.grad
        for name, each in model.named_parameters()
    }
    optimiser.step()
    assert_close(dict(model.named_parameters()), expected)


def test_an_optimiser_that_the_collector_cannot_see_trains_the_table():
    model = network()
    optimiser = sgd(model)
    gc.freeze()
    try:
        attach(model)
    finally:
        gc.unfreeze()
    assert_steps_by_hand(model, optimiser)


@pytest.mark.parametrize("build", [built_before, built_after])
@pytest.mark.parametrize(
    "copied", [lambda pair: pair, copy.deepcopy, lambda pair: pickle.loads(pickle.dumps(pair))]
)
def test_decay_stays_off_the_table_in_every_step_and_every_copy(build, copied):
    model, optimiser = copied(build())
    gc.collect()
    for _ in range(2):
        assert_steps_by_hand(model, optimiser)
    assert len(optimiser.param_groups) == 1


@pytest.mark.parametrize("kind", ["AdamW", "Adam", "Adagrad", "RMSprop"])
@pytest.mark.parametrize("build", [built_before, built_after])
def test_other_optimisers_move_the_table_as_they_would_without_decay(kind, build):
    def table_after(build, decay):
        make = getattr(torch.optim, kind)
        model, optimiser = build(lambda model: make(model.parameters(), 0.1, weight_decay=decay))
        model(FIRST).mean().backward()
        optimiser.step()
        return model[0].state_dict()

    assert_close(table_after(build, 0.5), table_after(built_after, 0))


def discards_a_gradient(model, optimiser, set_to_none=True):
    model(SECOND).mean().backward()
    optimiser.zero_grad(set_to_none)
    model(FIRST).mean().backward()
    optimiser.step()


def zeroes_a_gradient(model, optimiser):
    discards_a_gradient(model, optimiser, set_to_none=False)


def steps_with_no_gradient(model, optimiser):
    model(SECOND).mean().backward()
    optimiser.zero_grad()
    optimiser.step()


def steps_with_a_closure(model, optimiser):
    model(SECOND).mean().backward()
    optimiser.step(lambda: (optimiser.zero_grad(), model(FIRST).mean().backward()))


def scales_the_loss(model, optimiser, clips=False):
    scaler = torch.amp.GradScaler("cpu")
    for overflow in (torch.inf, 1, 1):
        optimiser.zero_grad()
        scaler.scale(model(FIRST).mean() + overflow * model[0].penalty()).backward()
        if clips:
            scaler.unscale_(optimiser)
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        scaler.step(optimiser)
        scaler.update()


def scales_and_clips(model, optimiser):
    scales_the_loss(model, optimiser, clips=True)


def changes_precision(model, optimiser):
    discards_a_gradient(model.double(), optimiser)


@pytest.mark.parametrize(
    ("loop", "sparse"),
    [
        *(
            (loop, sparse)
            for loop in (discards_a_gradient, zeroes_a_gradient, scales_the_loss)
            for sparse in (False, True)
        ),
        (steps_with_no_gradient, False),
        (steps_with_a_closure, False),
        (scales_and_clips, False),
        (changes_precision, False),
    ],
)
def test_an_earlier_optimiser_acts_like_a_later_one_from_the_start(loop, sparse):
    before, after = (build(plain_sgd, sparse) for build in (built_before, built_after))
    loop(*before)
    loop(*after)
    assert_close(before[0].state_dict(), after[0].state_dict())


def adamw(model):
    return torch.optim.AdamW(model.parameters(), 0.1)


@pytest.mark.parametrize(
    ("saver", "loader", "asked"),
    [
        (built_after, built_after, False),
        (built_before, built_after, False),
        (built_before, built_before, True),
        (built_after, built_after, True),
    ],
)
def test_training_resumes_from_saved_state(saver, loader, asked):
    pairs = saver(adamw), loader(adamw)
    for model, optimiser in pairs if asked else ():
        model[0].spare_from_decay(optimiser)
    discards_a_gradient(*pairs[0])
    for saved, fresh in zip(*pairs, strict=True):
        fresh.load_state_dict(copy.deepcopy(saved.state_dict()))
    for pair in pairs:
        discards_a_gradient(*pair)
    assert_close(pairs[1][0].state_dict(), pairs[0][0].state_dict())


def test_an_interrupted_step_leaves_the_optimiser_whole():
    model, optimiser = built_after()
    groups = optimiser.state_dict()["param_groups"]
    with pytest.raises(ZeroDivisionError):
        optimiser.step(lambda: 1 / 0)
    assert optimiser.state_dict()["param_groups"] == groups
    assert_steps_by_hand(model, optimiser)


def test_the_replaced_weight_is_freed_once_no_optimiser_needs_it():
    model = network()
    optimiser, replaced = sgd(model), weakref.ref(model[0].weight)
    attach(model)
    discards_a_gradient(model, optimiser)
    gc.collect()
    assert replaced() is None


def test_no_hook_outlives_the_last_table():
    program = """
import gc, weakref, torch, graphrec
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

def train():
    model = torch.nn.Sequential(torch.nn.Embedding(3, 2))
    optimiser = torch.optim.AdamW(model.parameters())
    table = graphrec.attach(model, "0", [[0, 1, 2]], "plain-l2")
    model(torch.tensor([1])).sum().backward()
    optimiser.step()
    return [weakref.ref(each) for each in (optimiser, table, *table.parameters())]

references = train()
gc.collect()
assert not any(each() is not None for each in references)
assert not _global_optimizer_pre_hooks and not _global_optimizer_post_hooks
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def accumulate(model, asked, divisor=2):
    for batch, adds_penalty in zip((FIRST, SECOND), asked, strict=True):
        loss = 0 * model(batch).mean()
        ((loss + model[0].penalty() if adds_penalty else loss) / divisor).backward()


@pytest.mark.parametrize("build", [built_before, built_after])
@pytest.mark.parametrize("asked", [(False, False), (True, False), (False, True)])
def test_accumulating_means_without_the_penalty_is_an_error(build, asked):
    model, _optimiser = build()
    with pytest.raises(GraphrecError, match=r"accumulating.*penalty\(\)"):
        accumulate(model, asked)


@pytest.mark.parametrize(("reduction", "asked", "divisor"), [("mean", True, 2), ("sum", False, 1)])
def test_accumulated_batches_pay_what_one_whole_batch_would(reduction, asked, divisor):
    model = network()
    residual = attach(model, reduction=reduction).items.residual
    (0 * model(torch.cat([FIRST, SECOND])).mean()).backward()
    whole = residual.grad
    model.zero_grad()
    accumulate(model, (asked, asked), divisor)
    assert whole.any()
    assert_close(residual.grad, whole)


def test_gradients_that_no_step_will_use_are_not_accumulation():
    model, head_only = built_after(lambda model: sgd(model[1]))
    for _ in range(2):
        head_only.zero_grad()
        model(FIRST).mean().backward()
        torch.autograd.grad(model(SECOND).mean(), list(model.parameters()))
        head_only.step()
