"""The update step: gradients, clipping, the optimiser and the targets, with no wait for the device."""

from itertools import chain, zip_longest
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from softrl.data import Batch, ReplayDataModule
from softrl.distributed import average_over_ranks
from softrl.learning import wiring
from softrl.learning.gradients import GradientFunction, clip_gradients
from softrl.learning.optimizer_step import OptimizerStep
from softrl.learning.results import UpdateResult

if TYPE_CHECKING:
    from softrl.learning.learner import Learner


class UpdateStep:
    """One gradient step of each network that is due. It is the unit that a CUDA graph replays."""

    def __init__(self, learner: Learner, optimizer: OptimizerStep) -> None:
        trainer, backend, state = learner.trainer, learner.backend, learner.state_dict()
        self.learner, self.optimizer = learner, optimizer
        self.device, self.world_size = learner.device, trainer.world_size
        self.is_on_cpu = self.device.type == "cpu"  # elsewhere, a CUDA graph reuses the memory of its outputs
        self.precision = trainer.precision_plugin
        self.scaler = getattr(self.precision, "scaler", None)
        self.groups = learner.get_parameter_groups()
        self.delays = {name: _get_delay(learner, name) for name in self.groups}
        self.statistics = [
            b for name, b in learner.named_buffers() if name in state and b.is_floating_point()
        ]
        self.target_parameters = wiring.get_target_tensors(learner, nn.Module.parameters)
        self.target_buffers = wiring.get_target_tensors(learner, nn.Module.buffers)
        gradients = GradientFunction(
            learner.vectorize("compute_all_losses"), self.groups, learner.member_shape
        )
        self.compute_gradients = backend.compile(gradients.compute)
        self.constrain_parameters = None
        if learner.has_constraints:
            # A separate CUDA graph would overwrite the update's metrics and TD errors.
            constraints = learner.vectorize("apply_constraints")
            self.constrain_parameters = backend.compile(constraints, allow_cuda_graph=False)
        if backend.repeats:
            optimizer.enable_repetition(self.device)
        self.step = backend.capture(self._step)

    def __call__(self, batch: Batch, index: int) -> UpdateResult:
        """`index` is the number of earlier updates."""
        due = tuple(name for name, (updates, steps) in self.delays.items() if index * steps % updates < steps)
        self.optimizer.prepare()
        are_targets_due = (index + 1) % self.learner.settings.target_every == 0
        names, means, td_error = self.step(batch, due, are_targets_due)
        self.optimizer.finish(index + 1)
        return UpdateResult(index + 1, names, means if self.is_on_cpu else means.clone(), td_error)

    def start_segment(self) -> None:
        """Callbacks may have changed Python values, or replaced tensors."""
        self.learner.backend.discard_graphs()
        self.optimizer.bound_steps.clear()

    def release_gradients(self) -> None:
        if not self.is_on_cpu:
            for parameter in chain(*self.groups.values()):
                parameter.grad = None

    def _step(
        self, batch: Batch, due: tuple[str, ...], are_targets_due: bool
    ) -> tuple[tuple[str, ...], Tensor, Tensor | None]:
        # fp16 gradients underflow unless the loss is scaled first. Lightning unscales them in the step.
        scale: Any = self.scaler.scale(torch.ones((), device=self.device)) if self.scaler else None
        with self.precision.forward_context():
            gradients, names, means, td_error = self.compute_gradients(batch, due, scale)
        if self.world_size > 1:
            average_over_ranks([*chain(*gradients.values()), *self.statistics])
        if max_norm := self.learner.settings.max_grad_norm:
            limit, shape = max_norm if scale is None else max_norm * scale, self.learner.member_shape
            gradients = {name: clip_gradients(values, limit, shape) for name, values in gradients.items()}

        # Set `grad=None` for networks that skip this update: with a zero gradient, Adam applies its momentum.
        for name, parameters in self.groups.items():
            for parameter, gradient in zip_longest(parameters, gradients.get(name, ())):
                parameter.grad = gradient
        self.optimizer.step(due)
        with torch.no_grad():
            if self.constrain_parameters:
                self.constrain_parameters()
            if are_targets_due:
                self.learner.update_targets()
            self.learner.update_count.add_(1)
        return names, means, td_error


def _get_delay(learner: Learner, name: str) -> tuple[int, int]:
    """Return the setting `name`_every as a fraction. `auto` is the number of updates per transition."""
    delay, data = getattr(learner.settings, f"{name}_every", None) or 1, learner.datamodule
    if delay != "auto":
        return delay, 1
    if not isinstance(data, ReplayDataModule):
        return 1, 1
    updates, steps = data.schedule.ratio
    return updates * data.action_repeat, steps
