# DS-3DCNN with domain adaptation on SAMM, as published. Add --source null for the model without it.
data:
  class_path: mer_lightning.data.SAMM
source:
  class_path: mer_lightning.data.CKPlus
preprocess:
  align: {crop: false}
  window: {span: apex}
  scale: none
model:
  class_path: mer_lightning.models.DS3DCNN
trainer: {max_epochs: 200}
