# Our strongest model of the MEGC2019 flow maps: SVMs on features learned from generated motion.
# Its settings were picked on those maps, so its score there is tuned. See also maps_nested.
data:
  class_path: mer_lightning.data.Maps
  init_args: {batch_size: 512, balance: true}
preprocess: {inputs: map, magnify: null}
model:
  class_path: mer_lightning.models.MapSVM
  init_args: {share: [0.67], cost: [1]}
trainer: {max_epochs: 1}
