data_path: .
load_col: {inter: [user_id, item_id, timestamp]}
MAX_ITEM_LIST_LENGTH: 10
train_neg_sample_args: ~
n_layers: 1
hidden_size: 16
inner_size: 32
train_batch_size: 256
learning_rate: 0.01
epochs: 3
show_progress: false

graphrec:
  embedding: res-gcn
  graph.k: 16
