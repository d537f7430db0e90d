"""The recogniser that names a spotting run's events. Of a cross-validation, only folds that never saw the person do."""

from dataclasses import replace
from pathlib import Path

import torch

from mer_lightning.data.corpus import Corpus
from mer_lightning.errors import Leak, UnusableClip, UserError, require
from mer_lightning.evaluation.tasks.spotting import Found
from mer_lightning.io.files import file_hash
from mer_lightning.labels import NO_EXPRESSION
from mer_lightning.models import Trained
from mer_lightning.models.checkpoint import checkpoints_in, read_weights, trained_on
from mer_lightning.preprocess.compute import as_served, at_the_rate_of, compute_inputs, face_kinds, faces_of
from mer_lightning.preprocess.faces.detect import Face
from mer_lightning.preprocess.threads import one_torch_thread
from mer_lightning.video.footage import Excerpt, open_footage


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
