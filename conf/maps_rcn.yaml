# RCN-A on the published MEGC2019 flow maps, with its published training.
data:
  class_path: mer_lightning.data.Maps
  init_args: {batch_size: 64}
preprocess: {inputs: map, magnify: null}
model:
  class_path: mer_lightning.models.RCNA
  init_args: {lr: 0.0001, momentum: 0.9}
trainer: {max_epochs: 500}
