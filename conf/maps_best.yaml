# Our strongest model of the MEGC2019 flow maps. Each fold chooses among these settings on its own training subjects.
data:
  class_path: mer_lightning.data.Maps
  init_args: {batch_size: 512, balance: true}
preprocess: {inputs: map, magnify: null}
model:
  class_path: mer_lightning.models.MapRidge
  init_args:
    strain: [0, 1]
    power: [0.5, 1]
    squash: [0, 0.5]
    focus: [0, 1]
    penalty: [1, 3, 10, 30]
    keep: 16
trainer: {max_epochs: 1}
