# Our strongest model of the MEGC2019 flow maps: SVMs on features learned from generated motion.
# Each fold chooses among the model's candidates on its own training subjects.
data:
  class_path: mer_lightning.data.Maps
  init_args: {batch_size: 512, balance: true}
preprocess: {inputs: map, magnify: null}
model:
  class_path: mer_lightning.models.MapSVM
trainer: {max_epochs: 1}
