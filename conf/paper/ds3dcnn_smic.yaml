# DS-3DCNN with domain adaptation on SMIC, as published. Add --source null for the model without it.
# Some defaults are stated, so that they also win when this preset follows another.
data:
  class_path: mer_lightning.data.SMIC
  init_args: {balance: false}
source:
  class_path: mer_lightning.data.CKPlus
preprocess:
  align: {size: [144, 120], crop: false}
  window: {span: first}
  flow: {window: 15, from_first: false, centre: false}
  video_size: [64, 64]
  scale: none
model:
  class_path: mer_lightning.models.DS3DCNN
  init_args: {domain_weight: 15, ramp: false, schedule: constant, mirror: false}
trainer: {max_epochs: 200}
