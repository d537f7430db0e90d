# SOFTNet (Liong, See and Wong, ICIP 2021). docs/spotters.md lists where it departs from the paper.
task: spotting
data: {batch_size: 8}
preprocess: {timeline: {window: 32}}
model:
  class_path: mer_lightning.models.SOFTNet
  init_args: {optimizer: adamw, lr: 0.001, mirror: true}
trainer: {max_epochs: 10}
