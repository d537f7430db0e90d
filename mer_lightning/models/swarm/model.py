"""Inception-V3 on the flow along frames that a bee colony chooses (CSSE, 2023, sections 3.4 and 3.6)."""

from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from mer_lightning.clip import Clip
from mer_lightning.data import Batch
from mer_lightning.errors import require_setting
from mer_lightning.models.inception import Inception
from mer_lightning.models.swarm import colony
from mer_lightning.models.swarm.region_motion import REGIONS, RegionMotion, apex_among
from mer_lightning.preprocess.motion.filters import sample
from mer_lightning.preprocess.motion.flow import lucas_kanade
from mer_lightning.preprocess.recipe import Tensors
from mer_lightning.preprocess.threads import without_tf32

_EMPHASIS = 0.8  # the share of the cost that a training clip gives to the region it tries out


class SwarmInception(Inception):
    """Inception-V3 on the flow along frames that a bee colony chooses.

    It chooses by motion alone, so it works the same on a clip with no label.
    """

    inputs = ("frames",)
    region_logits: Tensor

    def __init__(
        self,
        selection: Literal["colony", "exact", "even", "random"] = "colony",
        frames: int = 4,
        colony_size: int = 8,
        limit: int = 10,
        cycles: int = 15,
        feedback: float = 0.3,
        colony_seed: int = 0,
        **settings: Any,
    ) -> None:
        """Sets how frames are chosen.

        A choice costs minus the weighted variance of the regions' flow, summed over successive frames.

        Args:
            selection: The colony, or one of its controls: the exact optimum, evenly spaced or random frames.
            frames: How many frames are chosen, the first included.
            colony_size: Food sources, each with an employed bee and an onlooker.
            limit: Failures after which a source is abandoned to a scout.
            cycles: Rounds of the three phases.
            feedback: The rate at which the training loss moves the regions' weights; 0 keeps them equal.
            colony_seed: Seeds the search, which is therefore repeatable for any one clip.
        """
        super().__init__(**settings)
        self.save_hyperparameters(logger=False)
        available = self.recipe.window.frames
        require_setting(
            2 <= frames <= available, f"model.frames is {frames}, but must be from 2 to the window's {available}."
        )
        require_setting(feedback >= 0, f"model.feedback is {feedback}, but must be 0 or more.")
        require_setting(
            self.recipe.align.crop, "The colony's regions need a crop of the face. Set preprocess.align.crop true."
        )
        require_setting(
            not self.recipe.frames.colour, "The colony follows grey frames. Set preprocess.frames.colour false."
        )
        self.colony = colony.Colony(colony_size, limit, cycles)
        self.register_buffer("region_logits", torch.zeros(len(REGIONS)))

    def choose(self, batch: Tensors, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Chooses frames (B, k) for the regions' weights (B, regions).

        Also returns for how many pairs of frames (B,) the search needed the flow.
        """
        k, selection, seed = (self.hparams[name] for name in ("frames", "selection", "colony_seed"))
        positions = batch["positions"]
        lengths = ((positions < positions[:, -1:]).sum(1) + 1).clamp(min=k)  # a short clip repeats its last frame
        if selection == "even":
            return colony.evenly_spaced(lengths, k), torch.zeros_like(lengths)
        if selection == "random":
            draws = np.stack(
                [np.random.default_rng([seed, *of_clip]).random((k - 1, 1)) for of_clip in positions.tolist()], 1
            )
            drawn = colony.random_choices(lengths, torch.from_numpy(draws).to(lengths.device, non_blocking=True))
            return drawn[:, 0], torch.zeros_like(lengths)
        motion = RegionMotion(batch["frames"], Batch.of(batch).files_of("frames"))

        def cost(choices: Tensor) -> Tensor:
            return -(motion.between(choices[..., :-1], choices[..., 1:]).sum(2) * weights[:, None]).sum(-1)

        if selection == "exact":
            chosen = colony.exact(colony.pair_costs(cost, lengths, positions.shape[1]), k)
        else:
            chosen = colony.search(cost, lengths, k, self.colony, seed)
        return chosen, motion.asked.sum(1)

    @torch.no_grad()
    def select(self, batch: Tensors, weights: Tensor) -> Tensors:
        """Chooses `frames`, and returns the `motion` (B, 2, H, W) along them up to the `apex`, and the work it took."""
        with torch.autocast(self.device.type, enabled=False), without_tf32():
            chosen, evaluations = self.choose(batch, weights)
            clips = torch.arange(len(chosen), device=self.device)
            frames = batch["frames"][clips[:, None], :, chosen].float()
            totals: list[Tensor] = []
            for first, second in zip(frames.unbind(1), frames.unbind(1)[1:], strict=False):
                flow = lucas_kanade(first, second)
                totals.append(totals[-1] + sample(flow, totals[-1]) if totals else flow)
            flows = torch.stack(totals)
            apex = apex_among(flows, weights, self.recipe.window.spotter)
        positions = batch["positions"].gather(1, chosen)
        return {
            "motion": flows[apex, clips],
            "frames": positions,
            "apex": positions[clips, apex + 1],
            "flow_evaluations": evaluations + len(totals),
        }

    def mirrored(self, batch: Tensors) -> Tensors:
        motion = batch["motion"].flip(-1)
        motion[:, 0].neg_()
        return {"motion": motion}

    def picture(self, batch: Tensors) -> Tensor:
        """Returns pictures of the flow's u, v and magnitude, scaled so that macro- and micro-expressions look alike."""
        if "motion" not in batch:
            batch = self.select(batch, self._weights(batch))
        magnitude = batch["motion"].square().sum(1, keepdim=True).sqrt()
        scale = 2 * magnitude.square().mean((2, 3), keepdim=True).sqrt().clamp(min=1e-6)
        return (torch.cat([batch["motion"], magnitude], 1) / scale).clamp(-3, 3)

    def _weights(self, batch: Tensors) -> Tensor:
        return self.region_logits.softmax(0).expand(len(batch["frames"]), -1)

    def varied(self, batch: Batch) -> Batch:
        """Augments a batch without mirroring it, since `terms` mirrors only the motion along the chosen frames."""
        return Batch.of(self._augmentations.applied_to(batch))

    def terms(self, batch: Tensors) -> Tensors:
        weights = self._weights(batch)
        tried = None
        if self.hparams["feedback"]:
            # Drawn by step and clip, so that the draw is the same after resuming and on any number of ranks.
            keys = Batch.of(batch).values_of("draw")
            draws = [np.random.default_rng([self.global_step, key]).random() for key in keys]
            bounds = weights[0].cumsum(0)[:-1]
            region = torch.stack([bounds < draw for draw in draws]).sum(1)  # plain numbers need no copy to the device
            tried = torch.eye(len(REGIONS), device=self.device)[region]
        selected = self.select(batch, weights if tried is None else weights.lerp(tried, _EMPHASIS))
        heads = self.heads(self.mirror_some(batch | selected))
        if tried is not None:
            self._reinforce(tried - weights, self.emotion_losses(heads["emotions"], batch).detach(), batch["weight"])
        logged = {f"weight_{name}": weight for name, weight in zip(REGIONS, weights[0], strict=True)}
        logged["flow_evaluations"] = (batch["share"] * selected["flow_evaluations"]).sum()
        return self.head_terms(heads, batch) | logged

    def _reinforce(self, direction: Tensor, losses: Tensor, weight: Tensor) -> None:
        """Moves the regions' weights by REINFORCE.

        A region gains when the clips that tried it had a lower loss than the global batch's mean.
        """
        mean = self.trainer.strategy.reduce((weight * losses).sum(), reduce_op="mean")
        step = self.trainer.strategy.reduce(((weight * (mean - losses))[:, None] * direction).sum(0), reduce_op="mean")
        self.region_logits += self.hparams["feedback"] * step

    def graph_inputs(self, batch: Tensors) -> Tensors:
        """`motion` (2, H, W): rightward and downward flow in pixels, summed along the frames that the colony chooses.

        The search and that flow are outside the graph.
        """
        return {"motion": self.select(batch, self._weights(batch))["motion"]}

    def predict_step(self, batch: Tensors, index: int = 0) -> Tensors:
        if "motion" in batch:
            return super().predict_step(batch)
        selected = self.select(batch, self._weights(batch))
        details = {name: selected[name] for name in ("frames", "apex", "flow_evaluations")}
        return super().predict_step(selected) | details

    def details(self, clip: Clip, output: Tensors) -> dict[str, Any]:
        return {
            "frames": [clip.number(position) for position in output["frames"].tolist()],
            "apex": clip.number(int(output["apex"])),
            "flow_evaluations": int(output["flow_evaluations"]),
        }
