"""The functions `inspect` and `score`, which need no torch."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from mer_lightning.api.scope import Configs, PathLike, Settings, as_layers, as_path, manifest_file, reading
from mer_lightning.config.layers import Layer
from mer_lightning.errors import BadSetting, UserError, require, require_setting
from mer_lightning.import_paths import name_of
from mer_lightning.labels import Scheme

if TYPE_CHECKING:
    import pandas as pd

    from mer_lightning.clip import Listing, Problem
    from mer_lightning.evaluation.leaks import Namesakes
    from mer_lightning.evaluation.tasks import Task
    from mer_lightning.readers import Dataset
    from mer_lightning.readers.long_videos import LongVideos

_PREVIEWED = "ds3dcnn_samm"
_NEEDS_TRUTH = "Spotted events are scored against the true ones, which --truth gives."


def inspect(
    dataset: str | type[Dataset],
    root: PathLike | pd.DataFrame | None = None,
    *,
    labels: Scheme | None = None,
    classes: list[str] | None = None,
    datasets: list[str] | None = None,
    namesakes: Namesakes | None = None,
    only: str | list[str] | None = None,
    preview: PathLike | None = None,
    model: Any = None,
    config: Configs = None,
    settings: Settings | None = None,
    task: str | type[Task] | None = None,
) -> dict[str, Any]:
    """Counts a dataset's clips and lists its problems, without decoding any frames.

    Args:
        dataset: A kind such as "samm" or "manifest", or your own class or its import path.
        root: Its folder, sheet or manifest; by default the value of its variable, such as `MER_SAMM_ROOT`.
        labels: The label scheme, which maps the dataset's labels to classes; by default the dataset's own choice.
        classes: Keeps only these of the original labels or, if `labels` is given, of its classes. A label that is named
            here is never taken for a typing mistake.
        datasets: Keeps only these datasets, of a manifest or of the flow maps.
        namesakes: Whether subjects of one name in two datasets are the `same` person or `different` people.
        only: Which rows of a manifest count, such as `category=Affect` or `tier=smiles`; or a list of such choices.
        preview: An .html page to write, which shows what a model gets of each clip. This does decode the frames.
        model: The model whose inputs are previewed, as for `train`; by default that of the preset `ds3dcnn_samm`.
        config: The presets or files whose preprocessing is previewed.
        settings: Further settings of that preprocessing, as for `train`.
        task: Counts the clips as a run of this task would use them, such as by action unit for `units`. With
            `spotting`, a manifest is read as one of long videos and their events.

    Returns:
        What `mer inspect --json` prints. It has the numbers of `clips` and `subjects`, the number of clips in each of
        the `classes`, and the `problems`. Where the makers have `published` counts, it says whether these match. Long
        videos have `videos` and `events` in place of `clips`.

    Raises:
        UserError: If the dataset is unknown or missing, or has no usable clip.

    Example:
        >>> import mer_lightning as mer
        >>> mer.inspect("manifest", "clips.csv")["problems"]
        []
    """
    from typing import get_args

    from mer_lightning.evaluation.listing import checked
    from mer_lightning.evaluation.tasks import task_of_settings
    from mer_lightning.readers import dataset_class, list_clips, spotting_set, subsets
    from mer_lightning.readers.dataset import root_of, root_variable
    from mer_lightning.readers.subsets import summarise, unit_check

    with reading():
        _check_names(classes=classes, datasets=datasets)
        task = name_of(task) if isinstance(task, type) else task
        given = manifest_file(root) if hasattr(root, "to_csv") else root
        if long_videos := spotting_set(dataset, task):
            require_setting(not (labels or datasets or preview), "Long videos are inspected as they are.")
            return _summary_of_videos(_with_choice(long_videos, only), given, classes or [], namesakes)
        reader = _with_choice((dataset_class(dataset) if isinstance(dataset, str) else dataset)(), only)
        path = root_of(reader.kind, given)
        require(path, f"Where is the {reader.kind} data? Give its root, or set {root_variable(reader.kind)}.")
        require_setting(labels in (None, *get_args(Scheme)), f"labels must be one of {', '.join(get_args(Scheme))}.")
        chosen = task_of_settings({"task": task})
        scheme = chosen.scheme(reader, labels, classes)
        listing = checked(list_clips(reader, str(path)), namesakes, datasets)
        units = unit_check(reader, listing)
        chosen.check_emotions(listing, classes, "data")
        listing = subsets.of_classes(subsets.labelled(reader, listing, scheme), classes, scheme)
        listing = chosen.labelled(listing, "data")
        if preview is not None:
            listing.problems += _write_preview(as_path(preview), listing, as_layers(config, settings, model))
        counted = chosen.counted(listing)
        summary = summarise(reader, scheme, listing) | counted | units
        if classes or datasets or "classes" in counted:  # the makers count the emotions of the whole
            summary.pop("published", None)
            summary.pop("published_classes", None)
        return summary


def _with_choice(reader: Any, only: str | list[str] | None) -> Any:
    if only:
        require_setting(hasattr(reader, "only"), "--only chooses among the rows of a manifest.")
        reader.only = only
    return reader


def _summary_of_videos(
    dataset: LongVideos, root: Any, classes: list[str], namesakes: Namesakes | None
) -> dict[str, Any]:
    from mer_lightning.evaluation import leaks

    names = leaks.names_in(video.clip for video in dataset.videos(dataset.root(root), classes))
    subjects = set(leaks.distinct_subjects(names, namesakes).values())
    return dataset.summary(root, classes) | {"subjects": len(subjects)}


def _check_names(**lists: Any) -> None:
    for name, names in lists.items():
        is_list = isinstance(names, list | tuple) and all(isinstance(one, str) for one in names)
        require_setting(names is None or is_list, f"{name} must be a list of names, not {names!r}.")


def _write_preview(path: Path, listing: Listing, layers: list[Layer]) -> list[Problem]:
    from mer_lightning.config.resolve import resolve
    from mer_lightning.report.preview import write_preview

    if not any(layer.file or "model" in layer.values for layer in layers):
        layers = [Layer.read(_PREVIEWED), *layers]
    resolved = resolve(layers)
    name = ", ".join(layer.preset or str(layer.file) for layer in layers if layer.file) or str(
        resolved["model"]["class_path"]
    )
    return write_preview(path, listing, resolved.recipe, resolved.datamodule().cache, name)


def score(
    table: PathLike | pd.DataFrame,
    *,
    truth: PathLike | pd.DataFrame | None = None,
    allow_leaks: bool = False,
    task: str | type[Task] | None = None,
    units: list[int] | list[str] | str | None = None,
    classes: list[str] | None = None,
    namesakes: Namesakes | None = None,
    only: str | list[str] | None = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Scores a table of predictions, or of spotted events, in the way that a run is scored.

    Args:
        table: A file or DataFrame with the columns subject, clip, label and prediction, and optionally dataset, seed
            and fold. For action units, it has units and predicted_units in place of label and prediction.
        truth: The true events of long videos, if `table` holds spotted ones. Both then have the columns video, onset
            and offset, or start and end in seconds, and optionally subject, kind and label. ELAN's files, a folder of
            them, and BORIS's aggregated events are read too.
        allow_leaks: Whether to score training rows, or a subject in several folds. The score is labelled as leaked.
        task: The task, as for `train`; by default that of the table's run, or else the one that it has columns for.
        units: The action units to score; by default those with a column such as p_au4, or else CD6ME's twelve.
        classes: Labels that are classes, though they look like a missing value or a typing mistake.
        namesakes: Whether subjects of one name in two datasets are the `same` person or `different` people.
        only: Which rows of the truth count, such as `category=Affect` or `tier=smiles`; or a list of such choices.
        trust_code: Whether to import and run the copy of the code that a run holds.

    Returns:
        The scores, as a run's `metrics.json` holds them. Events get `precision`, `recall` and `f1`.

    Raises:
        Leak: If the table shows a leak, and `allow_leaks` is not set.
        UserError: If a column is missing, or a cell cannot be understood.

    Example:
        >>> import pandas as pd
        >>> import mer_lightning as mer
        >>> table = pd.DataFrame({"subject": ["a", "a", "b", "b"], "clip": [1, 2, 3, 4]})
        >>> table["label"] = ["positive", "negative", "positive", "negative"]
        >>> table["prediction"] = ["positive", "negative", "negative", "negative"]
        >>> mer.score(table)["accuracy"]
        0.75
    """
    with reading(trust_code):
        _check_names(classes=classes)
        task = name_of(task) if isinstance(task, type) else task
        if truth is not None:
            from mer_lightning.runs.scored_table import score_events

            require_setting(not (allow_leaks or units), "Spotted events are scored without --allow_leaks and --units.")
            require_setting(task in (None, "spotting"), f"--truth scores spotted events. Leave out --task {task}.")
            return score_events(_as_table(table), _as_table(truth), classes or (), namesakes, only)
        require_setting(not only, "--only chooses among the rows of --truth.")
        if task == "spotting":
            raise BadSetting(_NEEDS_TRUTH)
        from mer_lightning.io.sheets import MissingColumn
        from mer_lightning.runs.scored_table import score_table

        try:
            return score_table(_as_table(table), allow_leaks, task, units, classes or (), namesakes)[0]
        except UserError as error:
            if type(error) in (UserError, MissingColumn) and _holds_events(table):
                raise UserError(f"{error} {_NEEDS_TRUTH}") from error
            raise


def _holds_events(table: Any) -> bool:
    from mer_lightning.readers.events import read_events

    try:
        return bool(read_events(_as_table(table), spotted=True))
    except UserError:
        return False


def _as_table(table: Any) -> Path | pd.DataFrame:
    return table if hasattr(table, "to_csv") else as_path(table)
