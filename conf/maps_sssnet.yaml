# SSSNet on the published MEGC2019 flow maps, with its published training. Its decay is Adam's L2 penalty, not AdamW's.
data:
  class_path: mer_lightning.data.Maps
  init_args: {batch_size: 32}
preprocess: {inputs: map, magnify: null}
model:
  class_path: mer_lightning.models.SSSNet
  init_args:
    optimizer: {class_path: Adam, init_args: {fused: true}}
    lr: 0.0001
    weight_decay: 0.001
trainer: {max_epochs: 200}
