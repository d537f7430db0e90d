"""Finding the file of a network's pretrained weights."""

from functools import cache
from pathlib import Path

from mer_lightning.errors import UserError, require_setting


@cache
def weights_file(source: str) -> Path:
    path = Path(source).expanduser()
    if path.exists() or path.suffix in (".safetensors", ".pth", ".pt", ".bin"):
        require_setting(path.is_file(), f"model.pretrained names {source}, which is not a file.")
        return path
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:  # a compute node often has the shared cache, but no network
        cached = try_to_load_from_cache(source, "model.safetensors")
        return Path(cached if isinstance(cached, str) else hf_hub_download(source, "model.safetensors"))
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        raise UserError(
            f"The weights {source} could not be fetched from Hugging Face ({type(error).__name__}). Download their "
            "model.safetensors elsewhere and give it as --model.pretrained, or train from scratch with "
            "--model.pretrained null."
        ) from error
