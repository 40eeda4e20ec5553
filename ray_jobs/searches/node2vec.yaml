# graphrec tune events.csv -o model --space ray_jobs/searches/node2vec.yaml
# p and q are choices, so that trials share their pretrained vectors.
model: pnn
embedding: node2vec
embedding.dim: 32
embedding.p: [0.25, 1, 4]
embedding.q: [0.25, 1, 4]
embedding.norm: {low: 0.1, high: 2, log: true}
