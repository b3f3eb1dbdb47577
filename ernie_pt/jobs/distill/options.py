"""The options of distillation."""

from dataclasses import dataclass, field, fields
from typing import Literal

from ernie_pt.errors import InputError, require_range
from ernie_pt.jobs.language.options import PretrainOptions
from ernie_pt.objectives.pretraining import OBJECTIVES

_STUDENTS = ("speedup", "student_layers", "model", "from_pretrained")
_FACTORS = tuple(f"{term}_distill_factor" for term in ("hidden", "beta", "gamma", "attention"))


@dataclass(kw_only=True)
class TeachingOptions:
    speedup: float | None = None
    """Cut the student from the teacher, so that it needs this many times fewer FLOPs, instead of --model."""
    student_layers: int | None = None
    """Make the student from this many evenly spaced layers of the teacher, instead of --model."""
    layer_map: list[int] | None = None
    """The teacher layer that each student layer learns from, counting from 0.
    Default: evenly spaced, with the last matched to the last."""
    reuse_embeddings: bool = True
    """Start a new student from the teacher's embeddings."""
    layer_steps: int = 0
    """Updates in the stage of each student layer, before the --max_steps end to end; 0 for no such stages."""
    layer_lr: float | None = None
    """The constant learning rate of the layer stages. Default: a tenth of the end-to-end peak."""
    joint_weight: float | None = None
    """The factor of the layer losses during the end-to-end stage; 0 for none there.
    Default: 0.1, or 1 with --speedup, or 0 after layer stages."""
    hidden_distill_factor: float = 1.0
    """A layer loss: the factor of the squared gap between normalised states."""
    beta_distill_factor: float = 1.0
    """A layer loss: the factor of the squared gap between the states' means."""
    gamma_distill_factor: float = 0.05
    """A layer loss: the factor of the gap between the states' variances."""
    attention_distill_factor: float = 0.1
    """A layer loss: the factor of the attention loss, or of the relation loss where head counts differ."""
    distill_ground_truth_ratio: float = 0.5
    """The true word's share of each target. The teacher's distribution has the rest."""
    temperature: float = 1.0
    """Divides both models' logits in the teacher's share of the loss."""
    optimizer: Literal["adamw", "lamb"] = "adamw"
    """The update rule of every stage. LAMB is for very large batches."""

    def __post_init__(self) -> None:
        require_range(self, "student_layers", low=1)
        require_range(self, "speedup", low=1, high=10_000)
        require_range(self, "layer_steps", "layer_lr", "joint_weight", *_FACTORS, low=0)
        require_range(self, "distill_ground_truth_ratio", low=0, high=1)
        require_range(self, "temperature", low=0.01, high=100)
        if self.layer_lr is not None and not self.layer_steps:
            raise InputError("--layer_lr needs layer stages: give --layer_steps too.")
        if self.matches_layers and not any(getattr(self, name) for name in _FACTORS):
            raise InputError(
                "The factors of all four layer losses are 0. Raise one, "
                "or use --layer_steps 0 --joint_weight 0."
            )

    @property
    def joint_weight_in_effect(self) -> float:
        if self.joint_weight is not None:
            return self.joint_weight
        if self.layer_steps:
            return 0.0
        # Strong layer losses erase the neighbour heads that a new student starts with.
        return 1.0 if self.speedup else 0.1

    @property
    def matches_layers(self) -> bool:
        return bool(self.layer_steps or self.joint_weight_in_effect)


@dataclass(kw_only=True)
class MaybeDistillOptions(TeachingOptions, PretrainOptions):
    """The flags of `ernie-pt pretrain`, which distils if it is given a teacher."""

    teacher: str | None = None
    """Distil from this model, as ernie-pt distill does: a model folder or a Hugging Face name."""
    schedule: Literal["linear", "cosine", "constant", "mobilebert"] = "linear"  # type: ignore[assignment]
    """How the rate falls after the warm-up. mobilebert, with a teacher only, is that model's published
    schedule: a linear fall that counts from step 0."""

    def __post_init__(self) -> None:
        PretrainOptions.__post_init__(self)
        if self.teacher is None:
            given = [
                f"--{each.name}" for each in fields(TeachingOptions) if vars(self)[each.name] != each.default
            ]
            given += ["--schedule mobilebert"] if self.schedule == "mobilebert" else []
            if given:
                raise InputError(f"{given[0]} is for distillation. Add --teacher, or leave it out.")
            return
        self.teacher = str(self.teacher)
        if self.budget_minutes and self.layer_steps:
            raise InputError("--budget_minutes plans one stage, so it cannot go with --layer_steps.")
        if not OBJECTIVES[self.objective].predicts_words:
            raise InputError(
                f"--objective {self.objective} is for pretraining without a teacher. Leave it out."
            )
        TeachingOptions.__post_init__(self)
        given = [f"--{name}" for name in _STUDENTS if getattr(self, name)]
        if len(given) > 1:
            raise InputError(f"{given[0]} and {given[1]} both name the student; give only one.")
        if (self.speedup or self.student_layers) and not self.reuse_embeddings:
            raise InputError(f"{given[0]} always takes the embeddings; leave out --no_reuse_embeddings.")
        if self.decay_tokens and (self.layer_steps or self.schedule == "mobilebert"):
            raise InputError(
                "Layer stages and --schedule mobilebert count steps, so they cannot go with --decay_tokens."
            )

    @property
    def is_shaped(self) -> bool:
        return bool(self.teacher or self.from_pretrained)

    @property
    def starts_new_model(self) -> bool:
        return not (self.from_pretrained or self.speedup or self.student_layers)

    @property
    def starts_from_cut(self) -> bool:
        return bool(self.speedup)


@dataclass(kw_only=True)
class DistillOptions(MaybeDistillOptions):
    teacher: str = field()
    """A model folder or a Hugging Face name."""
    budget_minutes: float | None = None
    """End in about this many minutes. It chooses the steps and, unless they are given, the precision, length
    and batch."""
