"""The stored models that a run builds on: its initial weights, and a spotter's recogniser."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch

from mer_lightning.clip import Clip, spelling_key
from mer_lightning.config.classes import model_class_and_arguments
from mer_lightning.config.config import Config
from mer_lightning.data.corpus import Corpus
from mer_lightning.errors import Leak, UnusableClip, UserError, require
from mer_lightning.evaluation.tasks.spotting import Found
from mer_lightning.io import layout
from mer_lightning.io.files import digest, file_hash, read_csv
from mer_lightning.labels import NO_EXPRESSION
from mer_lightning.models import Classifier, Trained
from mer_lightning.models.checkpoint import checkpoints_in, read_weights, trained_on
from mer_lightning.preprocess.compute import as_served, at_the_rate_of, compute_inputs, face_kinds, faces_of
from mer_lightning.preprocess.faces.detect import Face
from mer_lightning.preprocess.threads import one_torch_thread
from mer_lightning.runs.fold_run import CLIP_COLUMNS, FoldRun
from mer_lightning.runs.run import Run
from mer_lightning.video.footage import Excerpt, open_footage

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


# The recogniser that names a spotting run's events. Of a cross-validation, only folds that never saw the person do.


class Recogniser:
    def __init__(self, path: str, yunet: str | None) -> None:
        files = checkpoints_in(Path(path))
        self.hashes = [file_hash(file).hex() for file in files]
        self.trained_on = trained_on(read_weights(files[0]))
        self.model = Trained(path).eval()
        recipe = self.model.recipe
        require(not recipe.is_timed, f"{path} is a spotter, but a recogniser must classify clips.")
        require(self.model.fps or not recipe.needs_window, f"{path} knows only ready-made flow maps, and no video.")
        self._recipe = replace(recipe, align=replace(recipe.align, yunet=yunet or recipe.align.yunet))
        self._by_person: dict[str, Trained] = {}

    def choose_models(self, corpus: Corpus, row: int) -> Trained:
        """Returns those of its models that have not seen this video's person, and refuses if there is none."""
        clip = corpus.clips[row]
        require(not clip.still, f"A recogniser needs videos, and {clip.name} has only features.")
        require(clip.subject or not self.model.seen.people, "The manifest needs a column subject, to rule out a leak.")
        if clip.group not in self._by_person:
            rows = [other for other, one in enumerate(corpus.clips) if one.group == clip.group]
            strangers, errors = [], []
            for member in self.model.members:
                try:
                    corpus.refuse_seen(member.seen, rows)
                    strangers.append(member)
                except (Leak, UserError) as error:
                    errors.append(error)
            if not strangers:
                raise errors[0]
            self._by_person[clip.group] = self.model.keep_only(strangers)
        return self._by_person[clip.group]

    @torch.no_grad()
    @one_torch_thread()
    def name(self, corpus: Corpus, row: int, events: list[Found]) -> list[Found]:
        """Gives each reported event the recogniser's class, or none if its face cannot be followed."""
        model, video, clip = self.choose_models(corpus, row), corpus.video(row), corpus.clips[row]
        whole = (
            Excerpt("", None, clip.id, None, (), cropped=clip.cropped, footage=open_footage(clip)) if events else clip
        )
        named = []
        for event in events:
            if event.is_reported:
                onset, apex, offset = (
                    video.position(video.place(one)) for one in (event.onset, event.apex, event.offset)
                )
                part = replace(whole, onset=onset, apex=apex, offset=offset)
                recipe = at_the_rate_of(part, self._recipe, model.fps)
                face = Face(video.find_eyes(video.place(event.onset)))
                try:
                    faces = {kind: faces_of(part, recipe, kind, face) for kind in face_kinds(recipe)}
                    inputs = as_served(compute_inputs(self._recipe, [faces], torch.device("cpu")))
                    event = event._replace(label=model.predicted_labels(model.predict_step(inputs))[0] or NO_EXPRESSION)
                except UnusableClip:
                    event = event._replace(label="")
            named.append(event)
        return named
