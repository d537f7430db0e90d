"""LightningModules: the one `Classifier`, and the networks built on it."""

from mer_lightning.models.baselines import Linear, STSTNet
from mer_lightning.models.classifier import Classifier
from mer_lightning.models.ds3dcnn.model import DS3DCNN
from mer_lightning.models.inception import Inception
from mer_lightning.models.map_svm.model import MapSVM
from mer_lightning.models.swarm.model import SwarmInception

__all__ = ["DS3DCNN", "Classifier", "Inception", "Linear", "MapSVM", "STSTNet", "SwarmInception"]
