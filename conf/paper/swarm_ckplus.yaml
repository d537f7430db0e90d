# The swarm-selected Inception-V3 on CK+ clips, as published, except that its 80/20 split is made by subject.
data:
  class_path: mer_lightning.data.CKPlus
  init_args: {batch_size: 16, labels: basic, balance: false}
preprocess:
  inputs: frames
  align: {size: [127, 127], register: homography, exposure: false}
  window: {span: whole, frames: 64, reduce_macro: false, spotter: furthest}
  magnify: null
model:
  class_path: mer_lightning.models.SwarmInception
  init_args:
    optimizer: adamw
    label_smoothing: 0.1
    lr: 0.001
    weight_decay: 0
    schedule: constant
    mirror: false
protocol: {name: kfold, k: 5}
trainer: {max_epochs: 20}
launch: {tf32: true}
