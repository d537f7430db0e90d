"""LightningModules: the one `Classifier`, and the networks built on it."""

from mer_lightning.models.baselines import Linear, STSTNet
from mer_lightning.models.classifier import Classifier
from mer_lightning.models.ds3dcnn import DS3DCNN
from mer_lightning.models.inception import Inception
from mer_lightning.models.map_svm import MapSVM
from mer_lightning.models.swarm import SwarmInception

__all__ = ["DS3DCNN", "Classifier", "Inception", "Linear", "MapSVM", "STSTNet", "SwarmInception"]
