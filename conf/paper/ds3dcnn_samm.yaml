# DS-3DCNN with domain adaptation on SAMM, as published. Add --source null for the model without it.
# Some defaults are stated, so that they also win when this preset follows another.
data:
  class_path: mer_lightning.data.SAMM
  init_args: {balance: false}
source:
  class_path: mer_lightning.data.CKPlus
preprocess:
  align: {size: [144, 120], crop: false, register: null, exposure: false}
  window: {span: apex}
  magnify: {bounded: false}
  flow: {method: farneback, window: 15, from_first: false, centre: false}
  video_size: [64, 64]
  scale: none
model:
  class_path: mer_lightning.models.DS3DCNN
  init_args:
    domain_weight: 15
    lr: 0.01
    ramp: false
    schedule: constant
    mirror: false
    # The paper leaves these three unstated. With the usual choices, λ = 15 kills the emotion head's units.
    initialisation: glorot
    discriminator_activation: tanh
    reversal: 0.0667
trainer: {max_epochs: 200}
launch: {tf32: true}
