"""Makes the networks that ship with the package: `python -m benchmarks.weights.map_svm`."""

from safetensors.torch import save_file

from mer_lightning.io.files import default_cache
from mer_lightning.models.map_svm.features import SHIPPED, cached_weights, file_name
from mer_lightning.models.map_svm.model import NOISE, STEPS
from mer_lightning.progress import show_messages


def main() -> None:
    show_messages()
    SHIPPED.mkdir(exist_ok=True)
    for noise in NOISE:
        weights = cached_weights(default_cache(), noise, STEPS, seed=0)
        halved = {name: tensor.half() if tensor.ndim > 1 else tensor for name, tensor in weights.items()}
        save_file(halved, SHIPPED / file_name(noise, STEPS, seed=0))


if __name__ == "__main__":
    main()
