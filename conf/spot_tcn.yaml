# Our spotter: convolutions over time, with drawn micro-expressions added to the measured motion.
task: spotting
data: {batch_size: 32}
model:
  class_path: mer_lightning.models.TCN
  init_args: {optimizer: adamw, lr: 0.01, weight_decay: 0.2, schedule: one_cycle, mirror: true}
trainer: {max_epochs: 50}
