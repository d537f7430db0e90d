"""The base classes `Model` and `Classifier`, and the shipped models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mer_lightning.models.adapters.estimator import Estimator
    from mer_lightning.models.adapters.network import Network
    from mer_lightning.models.baselines.htnet import HTNet
    from mer_lightning.models.baselines.resnet import ResNet18
    from mer_lightning.models.baselines.shallow import RCNA, Linear, OFFApexNet, SSSNet, STSTNet
    from mer_lightning.models.builtin.model import ActionNet, AppearanceNet
    from mer_lightning.models.classifier import Classifier
    from mer_lightning.models.ds3dcnn.model import DS3DCNN
    from mer_lightning.models.inception import Inception
    from mer_lightning.models.landmark_graph import LandmarkGraph
    from mer_lightning.models.map_svm.model import MapSVM
    from mer_lightning.models.model import Model
    from mer_lightning.models.spotters.decoding import Rules
    from mer_lightning.models.spotters.networks import TCN, SOFTNet
    from mer_lightning.models.spotters.spotter import Spotter
    from mer_lightning.models.swarm.model import SwarmInception
    from mer_lightning.models.trained import Trained

__all__ = [
    "DS3DCNN",
    "RCNA",
    "TCN",
    "ActionNet",
    "AppearanceNet",
    "Classifier",
    "Estimator",
    "HTNet",
    "Inception",
    "LandmarkGraph",
    "Linear",
    "MapSVM",
    "Model",
    "Network",
    "OFFApexNet",
    "ResNet18",
    "Rules",
    "SOFTNet",
    "SSSNet",
    "STSTNet",
    "Spotter",
    "SwarmInception",
    "Trained",
]
_MODULES = {
    "ActionNet": "builtin.model",
    "AppearanceNet": "builtin.model",
    "Classifier": "classifier",
    "DS3DCNN": "ds3dcnn.model",
    "Estimator": "adapters.estimator",
    "HTNet": "baselines.htnet",
    "Inception": "inception",
    "LandmarkGraph": "landmark_graph",
    "Linear": "baselines.shallow",
    "MapSVM": "map_svm.model",
    "Model": "model",
    "Network": "adapters.network",
    "OFFApexNet": "baselines.shallow",
    "RCNA": "baselines.shallow",
    "ResNet18": "baselines.resnet",
    "Rules": "spotters.decoding",
    "SOFTNet": "spotters.networks",
    "SSSNet": "baselines.shallow",
    "STSTNet": "baselines.shallow",
    "Spotter": "spotters.spotter",
    "SwarmInception": "swarm.model",
    "TCN": "spotters.networks",
    "Trained": "trained",
}


def __getattr__(name: str) -> Any:
    """Imports a model when it is first used, since most need Lightning, which takes seconds to load."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
