# Inception-V3 on one frame a clip, for posed or spoken expressions that do not start from a neutral face.
# Start it from a FER2013 run with --model.initial_weights.
data:
  class_path: mer_lightning.data.Manifest
  init_args: {batch_size: 16, balance: true}
preprocess:
  inputs: still
  align: {size: [96, 96]}
  magnify: null
model:
  class_path: mer_lightning.models.Inception
  init_args:
    optimizer: adamw
    lr: 0.0002
    weight_decay: 0.05
    schedule: one_cycle
    label_smoothing: 0.1
    mirror: true
    augment: 0.5
trainer: {max_epochs: 6}
launch: {tf32: true}
