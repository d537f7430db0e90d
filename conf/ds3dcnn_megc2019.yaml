# DS-3DCNN on the MEGC2019 composite of SAMM, SMIC and CASME II, with CK+ as source domain.
data:
  class_path: mer_lightning.data.Pooled
  init_args:
    roots: {samm: null, smic: null, casme2: null}
    balance: true
source:
  class_path: mer_lightning.data.CKPlus
preprocess:
  align: {size: [72, 60]}
  flow: {window: 7, from_first: true, centre: true}
  video_size: [32, 32]
model:
  class_path: mer_lightning.models.DS3DCNN
  init_args: {domain_weight: 0.3, ramp: true, schedule: cosine, mirror: true, lr: 0.04}
trainer: {max_epochs: 12}
launch: {tf32: true}
