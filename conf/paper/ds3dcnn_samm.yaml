# DS-3DCNN with domain adaptation on SAMM, as published. Add --source null for the model without it.
data:
  class_path: mer_lightning.data.SAMM
  init_args: {balance: false}
source:
  class_path: mer_lightning.data.CKPlus
preprocess:
  align: {crop: false}
  window: {span: apex}
  scale: none
model:
  class_path: mer_lightning.models.DS3DCNN
  # These are the defaults, stated so that they also win when this preset follows another.
  init_args: {domain_weight: 15, ramp: false, schedule: constant, mirror: false}
trainer: {max_epochs: 200}
