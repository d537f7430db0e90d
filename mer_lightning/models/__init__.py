"""The base classes `Model` and `Classifier`, and the shipped models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mer_lightning.models.adapters.estimator import Estimator
    from mer_lightning.models.adapters.network import Network
    from mer_lightning.models.baselines.htnet import HTNet
    from mer_lightning.models.baselines.linear import Linear
    from mer_lightning.models.baselines.offapexnet import OFFApexNet
    from mer_lightning.models.baselines.rcn import RCNA
    from mer_lightning.models.baselines.resnet import ResNet18
    from mer_lightning.models.baselines.sssnet import SSSNet
    from mer_lightning.models.baselines.ststnet import STSTNet
    from mer_lightning.models.builtin.appearance import AppearanceNet
    from mer_lightning.models.builtin.model import ActionNet
    from mer_lightning.models.classifier import Classifier
    from mer_lightning.models.ds3dcnn.model import DS3DCNN
    from mer_lightning.models.inception import Inception
    from mer_lightning.models.landmark_graph import LandmarkGraph
    from mer_lightning.models.map_svm.model import MapSVM
    from mer_lightning.models.model import Model
    from mer_lightning.models.spotters.finding import Rules
    from mer_lightning.models.spotters.softnet import SOFTNet
    from mer_lightning.models.spotters.spotter import Spotter
    from mer_lightning.models.spotters.tcn import TCN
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
    "AppearanceNet": "builtin.appearance",
    "Classifier": "classifier",
    "DS3DCNN": "ds3dcnn.model",
    "Estimator": "adapters.estimator",
    "HTNet": "baselines.htnet",
    "Inception": "inception",
    "LandmarkGraph": "landmark_graph",
    "Linear": "baselines.linear",
    "MapSVM": "map_svm.model",
    "Model": "model",
    "Network": "adapters.network",
    "OFFApexNet": "baselines.offapexnet",
    "RCNA": "baselines.rcn",
    "ResNet18": "baselines.resnet",
    "Rules": "spotters.finding",
    "SOFTNet": "spotters.softnet",
    "SSSNet": "baselines.sssnet",
    "STSTNet": "baselines.ststnet",
    "Spotter": "spotters.spotter",
    "SwarmInception": "swarm.model",
    "TCN": "spotters.tcn",
    "Trained": "trained",
}


def __getattr__(name: str) -> Any:
    """Imports a model when it is first used, since most need Lightning, which takes seconds to load."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
