"""The weights that a run starts from: one file for all its folds, or each fold's own from another cross-validation."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from mer_lightning.clip import Clip, spelling_key
from mer_lightning.config.classes import model_class_and_arguments
from mer_lightning.config.config import Config
from mer_lightning.errors import UserError, require
from mer_lightning.io import layout
from mer_lightning.io.files import digest, file_hash, read_csv
from mer_lightning.models import Classifier
from mer_lightning.models.checkpoint import checkpoints_in, read_weights, trained_on
from mer_lightning.runs.fold_run import CLIP_COLUMNS, FoldRun
from mer_lightning.runs.run import Run

_MOST_NAMED = 5


class FirstStage:
    """The checkpoints that `model.initial_weights` names.

    Attributes:
        files: All its models. There are none without initial weights, and an evaluation averages them.
        run: The run that they are of, if each fold starts from another of them.
    """

    def __init__(self, config: Config) -> None:
        given = config["model"]["init_args"].get("initial_weights")
        self.path = Path(given or "")
        self.files = checkpoints_in(self.path) if given else []
        self.run = None
        if len(self.files) > 1 and issubclass(model_class_and_arguments(config["model"])[0], Classifier):
            folder = self.files[0].resolve().parents[2]
            require(
                Run.exists(folder) and self.path.resolve() in (folder, self.files[0].resolve().parents[1]),
                f"{self.path} holds {len(self.files)} models, but is no run. Name one, such as {self.files[0]}.",
            )
            self.run = Run(folder)

    def hashes(self) -> list[str]:
        """Returns the hashes that stand for the weights in a run's identity.

        They stay the same when a first stage gains folds and seeds.
        """
        if self.run:
            return [digest([self.run.identity, self.run.record["id"], self._only_seed])]
        return [file_hash(file).hex() for file in self.files]

    def trained_on(self) -> str | None:
        """Returns the weights' training data, in the words of a caption."""
        if self.run:
            return self.run.trained_on
        return trained_on(read_weights(self.files[0])) if self.files else None

    def files_for(self, seed: int, tested: Sequence[Clip]) -> list[Path]:
        """Returns the checkpoints that a fold with this seed and these test clips uses.

        A network starts from only one.
        """
        if not self.run:
            return self.files
        seed = seed if self._only_seed is None else self._only_seed
        require(
            seed in self.run.record["seeds"],
            f"{self.path} has no seed {seed}. Train it with more --repeats or, to start all seeds from the same "
            f"weights, name {self.files[0].parents[1]}.",
        )
        subjects = _subjects((clip.dataset, clip.subject, clip.id) for clip in tested)
        fold_run = self._fold_run_for(self.run, seed, subjects)
        require(
            fold_run.finished and (fold_run.folder / layout.WEIGHTS).exists(),
            f"{fold_run.folder} is unfinished, or has no weights. Repeat the first stage's command with --resume.",
        )
        return [fold_run.folder / layout.WEIGHTS]

    def _fold_run_for(self, run: Run, seed: int, subjects: frozenset[str]) -> FoldRun:
        """Finds the first stage's fold that has held out these subjects.

        A run with one fold, such as a final model, has no other to offer, and the check for leaks then decides.
        """
        folds = run.record["folds"]
        if fold := folds[0] if len(folds) == 1 else self._folds_by_subjects.get(subjects):
            return run.fold_run(seed, fold)
        held_out = ", ".join(sorted(subjects)[:_MOST_NAMED]) or "nobody"
        raise UserError(
            f"No finished fold of {self.path} has held out the same subjects as one here: {held_out}. Train both "
            "stages on the same subjects and protocol, or both with --final. If its subjects are other people, name "
            f"one of its models, such as {self.files[0]}."
        )

    @cached_property
    def _folds_by_subjects(self) -> dict[frozenset[str], str]:
        assert self.run
        lists = {
            fold_run.fold: fold_run.folder / layout.CLIPS["test"]
            for fold_run in self.run.fold_runs
            if fold_run.finished
        }
        names = {fold: [[row[name] for name in CLIP_COLUMNS] for row in read_csv(file)] for fold, file in lists.items()}
        return {_subjects(clips): fold for fold, clips in names.items()}

    @property
    def _only_seed(self) -> int | None:
        """The seed whose folder was named, from which all seeds then start; None if a whole run was named."""
        return None if Run.exists(self.path) else int(self.path.resolve().name.removeprefix("seed_"))


def _subjects(clips: Iterable[Sequence[str | None]]) -> frozenset[str]:
    """Names the people in rows of dataset, subject and clip. A clip of nobody known stands for itself."""
    return frozenset(f"{dataset}/{spelling_key(subject) if subject else clip}" for dataset, subject, clip in clips)
