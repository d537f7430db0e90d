# Inception-V3 on FER2013: the full recipe, for a GPU.
data:
  class_path: mer_lightning.data.FER2013
  init_args: {batch_size: 128}
preprocess: {inputs: still, magnify: null}
model:
  class_path: mer_lightning.models.Inception
  init_args:
    size: 224
    optimizer: adamw
    lr: 0.0006
    weight_decay: 0.05
    schedule: one_cycle
    label_smoothing: 0.1
    mirror: true
    augment: 1.0
protocol: {name: official}
trainer: {max_epochs: 40}
launch: {tf32: true}
