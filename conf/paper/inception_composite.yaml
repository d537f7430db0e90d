# The swarm paper's composite training: FER2013 with stills of CK+ and MEVIEW, a fifth of whose subjects are tested on.
data:
  class_path: mer_lightning.data.Pooled
  init_args:
    roots: {fer2013: null, ckplus: null, meview: null}
    labels: basic
    batch_size: 64
preprocess:
  inputs: still
  align: {size: [96, 96]}
  magnify: null
model:
  class_path: mer_lightning.models.Inception
  init_args: {optimizer: adamw, lr: 0.001, label_smoothing: 0.1}
protocol: {name: official, k: 5}
trainer: {max_epochs: 20}
launch: {tf32: true}
