# graphrec tune events.csv -o model --space ray_jobs/searches/rankers.yaml
# Which ranker, and is Res worth it? Each choice also brings its own space.
model: [din, pnn]
embedding: [res, res-attention, plain-l2]
model.hidden: [[200, 80], [64]]
training.batch_size: [512, 1024, 4096]
