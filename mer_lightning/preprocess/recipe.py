"""The preprocessing settings."""

import inspect
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from mer_lightning.clip import Clip
from mer_lightning.errors import require, require_setting
from mer_lightning.import_paths import name_of, subclass_named, with_tuples
from mer_lightning.io.settings_files import flatten
from mer_lightning.preprocess.faces.align import Align
from mer_lightning.preprocess.faces.window import Window
from mer_lightning.preprocess.inputs.array import Array
from mer_lightning.preprocess.inputs.base import Input, Shapes, Tensors, unlabelled
from mer_lightning.preprocess.inputs.faces import Frames, Onset, Still
from mer_lightning.preprocess.inputs.flow_map import FlowMap
from mer_lightning.preprocess.inputs.landmarks import Landmarks
from mer_lightning.preprocess.inputs.lbp_top import LBPTOP
from mer_lightning.preprocess.inputs.movement import Movement, refuse_other_framing
from mer_lightning.preprocess.inputs.streams import Streams
from mer_lightning.preprocess.inputs.timed import Features, FlowMaps, Looks, Motion, Timeline
from mer_lightning.preprocess.motion.flow import Flow
from mer_lightning.preprocess.motion.magnify import Magnify
from mer_lightning.upgrade import upgrade_recipe

# The arguments of the user's own inputs, which a recipe keeps in its `options`.
#
# An option such as `gain` goes to every input that takes it. One in a section, as `Difference.gain`, goes only to the
# input of that name, and wins there.


class InputOptions:
    def __init__(self, names: Sequence[str], options: Mapping[str, Any] | None) -> None:
        """Takes the import paths of the user's inputs, and the recipe's options for them."""
        self._classes: dict[str, type[Input]] = {name: subclass_named(name, Input) for name in names}
        self._sections = _section_names(names)
        self._options = dict(options or {})

    def check_options(self) -> None:
        known = {*self._sections.values(), *(option for name in self._classes for option in self._parameters(name))}
        unknown = set(self._options) - known
        for name, section in self._sections.items():
            in_section = self._options.get(section, {})
            require_setting(
                isinstance(in_section, Mapping), f"preprocess.options.{section} must be a section of arguments."
            )
            unknown |= {f"{section}.{option}" for option in in_section if option not in self._parameters(name)}
        listed = ", ".join(sorted(unknown))
        require_setting(not unknown, f"preprocess.options has {listed}, which none of the inputs takes.")

    def built(self, name: str, **changed: Any) -> Input:
        shared = {option: value for option, value in self._options.items() if option in self._parameters(name)}
        arguments = shared | self._options.get(self._sections[name], {}) | changed
        return self._classes[name](**with_tuples(arguments, self._classes[name]))

    def fitted_to(self, clips: Sequence[Clip]) -> dict[str, Any] | None:
        """Returns the options with each argument that an input's `fitted_to` has changed, in that input's section."""
        options = dict(self._options)
        for name, section in self._sections.items():
            if self._classes[name].fitted_to is not Input.fitted_to and (changed := self._fitted(name, clips)):
                options[section] = options.get(section, {}) | changed
        return options or None

    def _fitted(self, name: str, clips: Sequence[Clip]) -> dict[str, Any]:
        part = self.built(name)
        before = _attributes(part)
        fitted = part.fitted_to(clips)
        require(isinstance(fitted, Input), f"The fitted_to of {name} must return the fitted input.")
        changed = {key: value for key, value in _attributes(fitted).items() if value != before.get(key)}
        arguments = {key: value for key, value in changed.items() if key in self._parameters(name)}
        restored = _attributes(self.built(name, **arguments))
        lost = [key for key, value in changed.items() if value != restored.get(key) or _NOT_PLAIN in str(value)]
        require(
            not lost,
            f"The fitted_to of {name} sets {', '.join(lost)}, which a checkpoint cannot store. Make it plain data, "
            "and an argument of the constructor that is kept under the same name.",
        )
        return arguments

    def _parameters(self, name: str) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self._classes[name]).parameters


def _section_names(names: Sequence[str]) -> dict[str, str]:
    """Names each input's section by its class or, where two share that name, by its import path with underscores."""
    classes = {name: name.rpartition(".")[2] for name in names}
    counts = Counter(classes.values())
    return {name: cls if counts[cls] == 1 else name.replace(".", "_") for name, cls in classes.items()}


_NOT_PLAIN = "<not plain data>"


def _attributes(part: Input) -> dict[str, Any]:
    """Returns an input's attributes as a checkpoint would give them back, with arrays and tuples as lists."""

    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else _NOT_PLAIN

    return json.loads(json.dumps(vars(part), default=plain))


__all__ = ["INPUTS", "Recipe", "Tensors", "input_class", "input_names"]

# An input that has settings is also the field of `Recipe` with its name.
INPUTS: dict[str, type[Input]] = {
    "streams": Streams,
    "map": FlowMap,
    "frames": Frames,
    "still": Still,
    "onset": Onset,
    "array": Array,
    "lbp_top": LBPTOP,
    "movement": Movement,
    "landmarks": Landmarks,
    "motion": Motion,
    "looks": Looks,
    "flow_maps": FlowMaps,
    "features": Features,
}
_STEPS = {"align": Align, "window": Window, "magnify": Magnify, "flow": Flow, "timeline": Timeline}


def input_names(inputs: Any) -> list[str]:
    """Lists the names in a recipe's or a model's `inputs`, which may be one name, several, or the classes."""
    listed = [inputs] if isinstance(inputs, str | type) else inputs
    return [name if isinstance(name, str) else name_of(name) for name in listed]


def input_class(name: str) -> type[Input]:
    """Finds an input's class by its shipped name, or by the import path of the user's own."""
    require_setting(
        name in INPUTS or "." in name,
        f"preprocess.inputs has '{name}', but takes {', '.join(INPUTS)}, or the import path of your own Input.",
    )
    return INPUTS.get(name) or subclass_named(name, Input)


@dataclass
class Recipe:
    """The settings of preprocessing. Every checkpoint stores them, so that prediction repeats them.

    Args:
        inputs: What the model is given, or a list of several. `streams`: video and flow. `map`: one picture of flow
            and strain. `frames`: the aligned frames. `still`: the face at the apex. `onset`: the face at the window's
            start. `array`: each clip's .npy file. `lbp_top`: histograms of local binary patterns. `movement`: the
            built-in model's. `landmarks`: points on the face in each frame. Or the import path of your own Input.
            A spotter takes `motion`, `looks`, `flow_maps` or `features`.
        video_size: For `streams`, the height and width of the video in pixels.
        scale: For `streams`. `clip`: each clip's flow, and its frames minus the first, get a standard deviation of
            0.25. `none`: flow stays in pixels, and frames go from 0 to 1.
        options: The arguments of your own inputs. `gain` goes to all that take it, and `Difference.gain` to one.
        fitted: The options hold what the data has decided for your own inputs already. A checkpoint sets this.

    Raises:
        BadSetting: If an input or an option is not known, or a still is to be magnified.

    Example:
        >>> from mer_lightning.preprocess.recipe import Recipe
        >>> recipe = Recipe(inputs=["map", "onset"], magnify=None)
        >>> recipe.shapes()
        {'map': (3, 28, 28), 'onset': (1, 48, 48)}
        >>> Recipe.from_dict(recipe.to_dict()) == recipe
        True
    """

    inputs: str | list[str] = "streams"
    align: Align = field(default_factory=Align)
    window: Window = field(default_factory=Window)
    magnify: Magnify | None = field(default_factory=Magnify)
    flow: Flow = field(default_factory=Flow)
    video_size: tuple[int, int] = (64, 64)
    scale: Literal["clip", "none"] = "clip"
    map: FlowMap = field(default_factory=FlowMap)
    frames: Frames = field(default_factory=Frames)
    still: Still = field(default_factory=Still)
    onset: Onset = field(default_factory=Onset)
    array: Array = field(default_factory=Array)
    options: dict[str, Any] | None = None
    lbp_top: LBPTOP = field(default_factory=LBPTOP)
    landmarks: Landmarks = field(default_factory=Landmarks)
    fitted: bool = False
    timeline: Timeline = field(default_factory=Timeline)
    flow_maps: FlowMaps = field(default_factory=FlowMaps)
    features: Features = field(default_factory=Features)

    def __post_init__(self) -> None:
        require_setting(min(self.video_size) > 0, "preprocess.video_size must be positive.")
        require_setting(self.names, "preprocess.inputs is empty.")
        for name in self.names:
            input_class(name)
        self._options().check_options()
        require_setting(
            len({input_class(name).is_timed for name in self.names}) == 1,
            "preprocess.inputs mixes inputs of clips with those of long videos.",
        )
        if self.names == ["still"]:
            self.magnify = _unless_default(self.magnify)
            require_setting(not self.magnify, "A still has no motion. Set --preprocess.magnify null.")

    @property
    def names(self) -> list[str]:
        """The names of the recipe's inputs, each once."""
        return list(dict.fromkeys(input_names(self.inputs)))

    @cached_property
    def parts(self) -> list[Input]:
        """The recipe's inputs as objects, with their settings."""
        return [self._input(name) for name in self.names]

    def _input(self, name: str) -> Input:
        if name in INPUTS:
            return getattr(self, name, None) or INPUTS[name]()
        return self._options().built(name)

    def _options(self) -> InputOptions:
        return InputOptions([name for name in self.names if name not in INPUTS], self.options)

    @property
    def has_pair(self) -> bool:
        """Whether the face at the apex is aligned and exposed together with the one at the onset."""
        return {"onset", "still"} <= set(self.names) and self.still.paired

    @property
    def is_timed(self) -> bool:
        """Whether its inputs are of long videos, for a spotter."""
        return input_class(self.names[0]).is_timed

    @property
    def needs_window(self) -> bool:
        return any(part.needs_window for part in self.parts)

    @property
    def magnifies(self) -> bool:
        """Whether magnification is on, and any of its inputs is made from the magnified frames."""
        return bool(self.magnify) and any(part.needs_window and "magnify" not in part.unused for part in self.parts)

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> "Recipe":
        """Builds a recipe from plain data.

        Args:
            plain: The result of `to_dict`, in this release or an earlier one.

        Returns:
            The recipe that was stored.
        """
        values = _with_tuples(upgrade_recipe(plain))
        for name, section in (_STEPS | INPUTS).items():
            if values.get(name) is not None:
                values[name] = section(**_with_tuples(values[name]))
        return cls(**values)

    def to_dict(self) -> dict[str, Any]:
        """Returns the settings as plain data, which a model takes as its `recipe`."""
        return asdict(self)

    def used_settings(self) -> dict[str, Any]:
        """Returns the settings that can change the inputs, under dotted names such as `align.size`."""
        settings = flatten(Recipe.from_dict(self.to_dict()).to_dict()) | {"inputs": self.names}
        of_others = tuple(f"{name}." for name in INPUTS if name not in self.names)
        of_others += () if self.is_timed else ("timeline.",)
        del settings["fitted"], settings["landmarks.weights"]  # the landmarker is known by its hash
        if "onset" not in self.names:
            del settings["still.paired"]
        used = {
            key: value
            for key, value in settings.items()
            if not key.startswith(of_others) and not all(key.startswith(part.unused) for part in self.parts)
        }
        return used | {"map.crop": settings["map.crop"]} if "movement" in self.names and self.map.crop else used

    def shapes(self) -> Shapes:
        """Returns the shape for one clip of each tensor in a batch, by its key."""
        shapes: Shapes = {}
        for part in self.parts:
            for key, shape in part.shapes(self).items():
                require_setting(key not in shapes, f"Two of preprocess.inputs have the key '{key}'.")
                require_setting(key not in _RESERVED_KEYS, f"An input has the key '{key}', which batches use already.")
                shapes[key] = tuple(shape)
        return shapes

    def side_files_of(self, clip: Clip) -> dict[str, Path]:
        """Returns the side files of a clip that the inputs read, by their column's name."""
        return {
            name: clip.side_files[name] for part in self.parts for name in part.side_files if name in clip.side_files
        }

    def model_keys(self) -> list[str]:
        """The batch keys that a plain module or an estimator gets, in order."""
        return [key for part in self.parts for key in part.model_keys(self)]

    def mirrored(self, batch: Tensors) -> Tensors:
        """Returns the inputs of each clip's left-right mirror image, with horizontal motion reversed."""
        return {key: tensor for part in self.parts for key, tensor in part.mirror(batch).items()}

    def fitted_to(self, clips: Sequence[Clip]) -> "Recipe":
        """Returns a copy with the settings that only the data can decide; see `Input.fitted_to`."""
        clips = [unlabelled(clip) for clip in clips]
        changed: dict[str, Any] = {
            name: getattr(self, name).fitted_to(clips) for name in self.names if hasattr(self, name)
        }
        if not self.fitted and not INPUTS.keys() >= set(self.names):
            changed |= {"options": self._options().fitted_to(clips), "fitted": True}
        if clips and all(clip.flow_map for clip in clips):
            changed["magnify"] = _unless_default(self.magnify)
            if "movement" in self.names and not self.map.crop:
                refuse_other_framing(clips)
        return replace(self, **changed)

    def check(self, clip: Clip) -> None:
        """Refuses data from which these inputs cannot be made."""
        require(
            self.is_timed == (clip.events is not None),
            "Long videos, with --task spotting, need the inputs motion, looks, flow_maps or features, and those serve "
            f"nothing else. This model reads {', '.join(self.names)}.",
        )
        for part in self.parts:
            part.check(clip)
        require(
            not (clip.flow_map and self.magnify),
            "The data is ready-made flow maps, which cannot be magnified. Set --preprocess.magnify null.",
        )


_RESERVED_KEYS = "label", "row", "domain", "weight", "label_weight", "share", "draw"


def _unless_default(magnify: Magnify | None) -> Magnify | None:
    """Drops the default magnification, where there is nothing to magnify.

    One that the user chose is kept, to be refused.
    """
    return None if magnify == Magnify() else magnify


def _with_tuples(section: Mapping[str, Any]) -> dict[str, Any]:
    """Turns a section's sizes back into tuples, which YAML and JSON have made lists."""
    return {
        name: tuple(value) if isinstance(value, list) and name != "inputs" else value for name, value in section.items()
    }
