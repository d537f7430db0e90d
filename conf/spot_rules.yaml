# The rules of mer spot, which learn nothing, as a baseline for trained spotters.
task: spotting
model: {class_path: mer_lightning.models.Rules}
