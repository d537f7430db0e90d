# Inception-V3 on FER2013: a short recipe that a CPU can finish.
data:
  class_path: mer_lightning.data.FER2013
  init_args: {batch_size: 64}
preprocess: {inputs: still, magnify: null}
model:
  class_path: mer_lightning.models.Inception
  init_args:
    optimizer: adamw
    lr: 0.0006
    weight_decay: 0.05
    schedule: one_cycle
    label_smoothing: 0.1
    mirror: true
protocol: {name: official}
trainer: {max_epochs: 3}
