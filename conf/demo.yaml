# What `mer demo` runs: the recommended DS-3DCNN on small inputs, with two manifests as data and source.
data:
  class_path: mer_lightning.data.Manifest
  init_args: {balance: true}
source:
  class_path: mer_lightning.data.Manifest
preprocess:
  align: {size: [48, 40]}
  flow: {window: 7}
  video_size: [24, 24]
model:
  class_path: mer_lightning.models.DS3DCNN
  init_args: {domain_weight: 0.3, ramp: true, schedule: cosine, mirror: true, lr: 0.03}
trainer: {max_epochs: 10}
