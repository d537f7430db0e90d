# Softmax regression on the published MEGC2019 flow maps: the linear baseline.
data:
  class_path: mer_lightning.data.Maps
  init_args: {batch_size: 64, balance: true}
preprocess: {inputs: map, magnify: null}
model:
  class_path: mer_lightning.models.Linear
  init_args: {lr: 0.002, schedule: cosine}
trainer: {max_epochs: 15}
