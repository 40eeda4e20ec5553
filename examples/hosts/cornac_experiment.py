"""graphrec's retrievers beside one of Cornac's models."""

import cornac
from clicks import users

from graphrec_plugins.hosts.cornac import Graphrec

events = [(user, *event) for user, items in enumerate(users) for event in enumerate(items)]
ratings = [(user, item, 1, time) for user, time, item in events]

experiment = cornac.Experiment(
    cornac.eval_methods.StratifiedSplit(ratings, chrono=True, fmt="UIRT", test_size=0.2, seed=0),
    [cornac.models.MostPop(), Graphrec("graph"), Graphrec("dssm", config={"training.epochs": 3})],
    [cornac.metrics.NDCG(k=10)],
)
experiment.run()
