# HTNet on the published MEGC2019 flow maps, with its published training. With no weight decay, adamw is Adam.
data:
  class_path: mer_lightning.data.Maps
  init_args: {batch_size: 256}
preprocess: {inputs: map, magnify: null}
model:
  class_path: mer_lightning.models.HTNet
  init_args: {optimizer: adamw, lr: 0.00005}
trainer: {max_epochs: 800}
