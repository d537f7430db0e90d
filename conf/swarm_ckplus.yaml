# The swarm-selected Inception-V3 on CK+ clips, with our recommended settings and the three MEGC2019 classes.
data:
  class_path: mer_lightning.data.CKPlus
  init_args: {batch_size: 16, balance: true}
preprocess:
  inputs: frames
  align: {size: [127, 127]}
  window: {span: whole, frames: 64, reduce_macro: false}
  magnify: null
model:
  class_path: mer_lightning.models.SwarmInception
  init_args:
    optimizer: adamw
    label_smoothing: 0.1
    lr: 0.0006
    weight_decay: 0.05
    schedule: one_cycle
    mirror: true
trainer: {max_epochs: 10}
launch: {tf32: true}
