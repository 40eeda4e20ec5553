"""Training speed of din on a GPU, against a DIN in plain PyTorch, on simulated logs.

The baseline pads its histories and has a dense table under fused Adam. Its batches lie ready on
the GPU, while ours are sampled and copied inside the timing.
"""

from itertools import islice

import torch
from harness import padded_histories, seconds
from torch import nn

import graphrec
from graphrec.models.recipes import TrainingData
from graphrec.models.resolve import configure
from graphrec.training.fitting import fitter_for
from graphrec.training.rankers import RankerTrainer

WARM_UP_STEPS, STEPS = 5, 60


class PlainDIN(nn.Module):
    def __init__(self, items: int, dim: int = 32) -> None:
        super().__init__()
        self.table = nn.Embedding(items + 1, dim, padding_idx=0)
        self.attention = nn.Sequential(nn.Linear(4 * dim, 36), nn.ReLU(), nn.Linear(36, 1))
        self.head = nn.Sequential(
            nn.Linear(3 * dim, 200), nn.ReLU(), nn.Linear(200, 80), nn.ReLU(), nn.Linear(80, 1)
        )

    def forward(self, history: torch.Tensor, item: torch.Tensor) -> torch.Tensor:
        h, candidate = self.table(history), self.table(item)
        q = candidate[:, None].expand_as(h)
        interest = (self.attention(torch.cat([h, q, h * q, h - q], 2)) * h).sum(1)
        return self.head(torch.cat([interest, candidate, interest * candidate], 1))[:, 0]


def steps_per_second(step, batches: list) -> float:
    def run(some: list) -> None:
        for batch in some:
            step(batch)
        torch.cuda.synchronize()

    run(batches[:WARM_UP_STEPS])
    timed = batches[WARM_UP_STEPS:]
    return len(timed) / seconds(lambda: run(timed))


def ours(trainer: RankerTrainer) -> float:
    batches = trainer.batches()
    steps = range(min(WARM_UP_STEPS + STEPS, trainer.steps_per_epoch - 1))
    return steps_per_second(lambda _: trainer.step(next(batches)), list(steps))


def baseline(trainer: RankerTrainer) -> float:
    model = PlainDIN(len(trainer.data.log.items)).cuda()
    optimiser = torch.optim.Adam(model.parameters(), fused=True)

    def padded(examples) -> list[torch.Tensor]:
        history, items = padded_histories(examples, 50), examples.candidates.ravel() + 1
        return [torch.tensor(x).cuda() for x in (history, items, examples.labels().ravel())]

    def step(batch: list[torch.Tensor]) -> None:
        history, items, labels = batch
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(model(history, items), labels).backward()
        optimiser.step()

    count = min(WARM_UP_STEPS + STEPS, trainer.steps_per_epoch - 1)
    return steps_per_second(step, list(map(padded, islice(trainer.batches(), count))))


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}; rows/s")
    for items, events in ((12_000, 2_000_000), (2_000_000, 10_000_000)):
        log = graphrec.Simulator(
            events=events, items=items, domains=items // 100, events_per_user=9
        ).log()
        for rows in (1024, 8192, 65536):
            rates = {}
            for embedding in ("res-attention", "plain"):
                config = configure(
                    {"training.batch_size": rows}, model="din", embedding=embedding, device="cuda"
                )
                rates[embedding] = ours(trainer := fitter_for(TrainingData(log, config)))
            rates["PyTorch"] = baseline(trainer)
            figures = ", ".join(f"{name} {rate * rows:,.0f}" for name, rate in rates.items())
            print(f"{len(log.items):,} items, batches of {rows}: {figures}", flush=True)


if __name__ == "__main__":
    main()
