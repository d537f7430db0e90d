"""A scikit-learn estimator or pipeline as a `Model`. It is stored with skops, and never pickled."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mer_lightning.data import TrainingSide
from mer_lightning.errors import BadSetting, UserError, require, require_setting
from mer_lightning.models.adapters.estimator_settings import built, is_trusted
from mer_lightning.models.model import Model
from mer_lightning.names import locate
from mer_lightning.preprocess.recipe import Tensors


class Estimator(Model):
    def __init__(self, estimator: dict[str, Any], **settings: Any) -> None:
        """An estimator that gets a clip's inputs flattened and joined, and the position of its class.

        Args:
            estimator: Its `class_path` and `init_args`.
        """
        from sklearn.base import is_regressor

        super().__init__(**settings)
        self.estimator = built(estimator)
        is_classifier = hasattr(self.estimator, "predict") and not is_regressor(self.estimator)
        require_setting(is_classifier, f"{estimator['class_path']} is no classifier, and does not end in one.")
        for name, weights in self.estimator.get_params().items():
            if name.endswith("class_weight") and isinstance(weights, dict):
                self.estimator.set_params(**{name: self._by_position(weights)})

    def _by_position(self, weights: dict[Any, float]) -> dict[int, float]:
        """Keys are classes. Only where no class is a number can a number be a class's position."""
        if all(isinstance(key, int) for key in weights) and not any(map(str.isdigit, self.classes)):
            return weights
        unknown = [str(key) for key in weights if str(key) not in self.classes]
        require_setting(not unknown, f"class_weight has {', '.join(unknown)}, but the classes are {self.classes}.")
        return {self.classes.index(str(key)): weight for key, weight in weights.items()}

    def _features(self, batch: Tensors) -> np.ndarray:
        return torch.cat([batch[key].flatten(1) for key in self.recipe.model_keys()], 1).cpu().numpy()

    def fit(self, data: TrainingSide) -> None:
        batches = list(data.batches(data.fold.train, labelled=True))
        features = np.concatenate([self._features(batch) for batch in batches])
        labels = torch.cat([batch["label"] for batch in batches]).cpu().numpy()
        # A search that splits by groups then chooses its parameters on held-out training subjects.
        prefix, last = "", self.estimator
        while hasattr(last, "steps"):
            name, last = last.steps[-1]
            prefix += f"{name}__"
        splits_by_groups = "Group" in type(getattr(last, "cv", None)).__name__
        options = {f"{prefix}groups": data.groups(data.fold.train)} if splits_by_groups else {}
        try:
            self.estimator.fit(features, labels, **options)
        except ValueError as error:
            raise BadSetting(f"{type(self.estimator).__name__} cannot be fitted: {error}") from error

    def predict_step(self, batch: Tensors, index: int = 0) -> Tensors:
        """The class is the estimator's own answer, which for an SVM is not always its likeliest."""
        features = self._features(batch)
        answers = torch.as_tensor(self.estimator.predict(features)).long()
        probabilities = torch.zeros(len(features), len(self.classes))
        if (known := self._probabilities(features)) is not None:
            probabilities[:, self.estimator.classes_.tolist()] = known.float()
        else:
            probabilities.scatter_(1, answers[:, None], 1)
        return {"probabilities": probabilities, "prediction": answers}

    def _probabilities(self, features: np.ndarray) -> Tensor | None:
        """Of the classes that it was fitted to. Without `predict_proba` they are a softmax of its margins."""
        if hasattr(self.estimator, "predict_proba"):
            return torch.as_tensor(self.estimator.predict_proba(features))
        parameters = self.estimator.get_params()
        if not hasattr(self.estimator, "decision_function") or any(str(one) == "ovo" for one in parameters.values()):
            return None
        margins = torch.as_tensor(self.estimator.decision_function(features))
        if margins.ndim == 1:
            margins = torch.stack([-margins, margins], 1) / 2
        return margins.softmax(1)

    def get_extra_state(self) -> Tensor:
        from skops import io

        try:
            stored = io.dumps(self.estimator)
            _trusted_types(stored)
        except Exception as error:  # skops has errors of its own, and passes on those of the objects
            raise UserError(
                f"The fitted estimator cannot be stored without pickle ({error}). Use --keep_weights false."
            ) from error
        return torch.frombuffer(bytearray(stored), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        from skops import io

        stored = state.cpu().numpy().tobytes()
        self.estimator = io.loads(stored, trusted=_trusted_types(stored))


def _trusted_types(stored: bytes) -> list[str]:
    """Those in it that skops does not trust by itself."""
    from skops import io

    names = io.get_untrusted_types(data=stored)
    for name in names:
        is_harmless = name.startswith("numpy.dtypes.") or name in ("numpy.dtype", "numpy.ma.core.MaskedArray")
        require(is_harmless or is_trusted(locate(name)), f"the estimator holds a {name}, which is not trusted")
    return names
