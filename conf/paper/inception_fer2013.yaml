# The swarm paper's network on FER2013: 127 pixels, 20 epochs, no augmentation. It names no optimiser; this is Adam.
data:
  class_path: mer_lightning.data.FER2013
  init_args: {batch_size: 64}
preprocess: {inputs: still, magnify: null}
model:
  class_path: mer_lightning.models.Inception
  init_args: {optimizer: adamw, lr: 0.001, label_smoothing: 0.1}
protocol: {name: official}
trainer: {max_epochs: 20}
launch: {tf32: true}
