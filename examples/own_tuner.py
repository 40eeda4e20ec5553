"""graphrec's trainable in a Tuner of your own."""

from tempfile import TemporaryDirectory

from ray import tune

import graphrec
import graphrec_ray

log = graphrec.Simulator(events=6000, items=300, domains=10).log()

# In place of ray.init(), which would contact outside addresses. Pass an address for a cluster.
with graphrec_ray.connect(), TemporaryDirectory() as storage:
    trainable = graphrec_ray.trainable(log, {"model": "pnn", "training.max_epochs": 8})
    results = tune.Tuner(
        tune.with_resources(trainable, {"cpu": 1}),
        param_space={
            "graph.k": tune.grid_search([4, 16]),
            "training.learning_rate": tune.loguniform(5e-3, 2e-2),
        },
        tune_config=tune.TuneConfig(metric="score", mode="max", reuse_actors=True),
        run_config=tune.RunConfig(storage_path=storage),
    ).fit()
    best = results.get_best_result()

print(f"Validation AUC {best.metrics['score']:.3f} with {best.config}")
