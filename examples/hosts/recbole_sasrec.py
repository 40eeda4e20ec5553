"""Res-embedding in RecBole's SASRec. It writes its data, logs and checkpoint to this folder."""

from pathlib import Path

from clicks import users
from recbole.quick_start import run_recbole

from graphrec_plugins.hosts.recbole import patch, register

patch()
register()

Path("clicks").mkdir(exist_ok=True)
with Path("clicks/clicks.inter").open("w") as file:
    print("user_id:token", "item_id:token", "timestamp:float", sep="\t", file=file)
    for user, items in enumerate(users):
        for time, item in enumerate(items):
            print(user, item, time, sep="\t", file=file)

result = run_recbole("ResSASRec", "clicks", [str(Path(__file__).with_suffix(".yaml"))])
hit_rate = result["test_result"]["hit@10"]
print(f"Test HR@10 on simulated clicks: {hit_rate:.3f}")
