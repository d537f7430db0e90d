"""What can be done once before a run, in any process: fetching pretrained weights and filling the cache."""

from collections.abc import Sequence
from contextlib import suppress

from torch.nn.parameter import is_lazy

from mer_lightning.clip import Clip
from mer_lightning.config.classes import model_class_and_arguments
from mer_lightning.config.config import Config
from mer_lightning.config.identity import code_named_by
from mer_lightning.data import ClipDataModule
from mer_lightning.errors import UnusableClip
from mer_lightning.models import Classifier, Model
from mer_lightning.models.pretrained import used_by
from mer_lightning.models.probe import evidence_for
from mer_lightning.own_code import probes
from mer_lightning.own_code.probes import Probe
from mer_lightning.preprocess.cache import Cache
from mer_lightning.preprocess.compute import ready_made
from mer_lightning.preprocess.faces.window import variants_of
from mer_lightning.preprocess.own_inputs import checked_cache
from mer_lightning.training import devices, process
from mer_lightning.training.ranks import Ranks

_FEW_CLIPS = 20  # no burden anywhere; and unusable clips, which are never cached, are tried each time


def trial_model(config: Config, data: ClipDataModule) -> Model:
    """Builds the model before any pixel is read, so that mistakes show early."""
    return config.model(data.choose_classes(data.listings[0].clips), data.recipe)


def probe_new_model(config: Config, data: ClipDataModule) -> Probe:
    """Probes a newly seeded model, and the user's inputs. It is empty for shipped classes, and for what is random."""

    def probe() -> Probe:
        with probes.from_a_fixed_seed():
            model = trial_model(config, data)
            for weights in model.parameters():
                if weights.is_floating_point() and not is_lazy(weights) and not weights.any():
                    weights.data.normal_(std=0.01)  # a layer of zeros would hide all that comes before it
            return evidence_for(model)["probe"]

    return probes.repeatable(probe(), probe()) if code_named_by(config.settings).is_users else {}


def fetch_weights(config: Config, data: ClipDataModule, model: Model | None = None) -> list[str]:
    """Pretrains a `trial_model`, so that nodes without a network find its weights. Returns their hashes."""
    cls, arguments = model_class_and_arguments(config["model"])
    if not issubclass(cls, Classifier) or cls.pretrain is Classifier.pretrain or arguments.get("initial_weights"):
        return []
    trial = trial_model(config, data) if model is None else model
    assert isinstance(trial, Classifier)
    return used_by(trial.pretrain)


def has_much_to_prepare(data: ClipDataModule) -> bool:
    clips = [clip for listing in data.listings for clip in listing.clips]
    if data.recipe.is_timed:  # even one long video is much
        entries = map(Cache(data.cache, data.recipe).measurement_entry, clips)
        return data.recipe.names != ["features"] and not all(entry.path.exists() for entry in entries)
    variants = [variant for clip in clips for variant in variants_of(clip, data.jitter)]
    return _count_missing(clips, data) + _count_missing(variants, data) > _FEW_CLIPS


def _count_missing(clips: Sequence[Clip], data: ClipDataModule) -> int:
    cache = checked_cache(clips, Cache(data.cache, data.recipe))

    def is_missing(clip: Clip) -> bool:
        with suppress(UnusableClip):
            return not (ready_made(clip, data.recipe) or cache.inputs_entry(clip).header())
        return False

    return sum(map(is_missing, clips))


def fill_cache(config: Config) -> ClipDataModule:
    """Preprocesses the clips into the cache on the first of the run's devices, and returns the loaded data."""
    process.configure(config.launch.threads)
    named = config["trainer"]["devices"]
    alone = config.changed(trainer={"devices": named[:1] if isinstance(named, list) else 1, "num_nodes": 1})
    data = config.datamodule()
    data.load(devices.usable(Ranks(alone).device))
    return data
