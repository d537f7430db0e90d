# ResNet-18 from ImageNet weights, on the published MEGC2019 flow maps. With no weight decay, adamw is Adam.
data:
  class_path: mer_lightning.data.Maps
  init_args: {batch_size: 32}
preprocess: {inputs: map, magnify: null}
model:
  class_path: mer_lightning.models.ResNet18
  init_args: {optimizer: adamw, lr: 0.0001}
trainer: {max_epochs: 50}
