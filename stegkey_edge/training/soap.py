"""SOAP (Vyas et al. 2024): Adam, run in the eigenbasis of each weight's gradient statistics."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

# Larger axes stay unrotated, as their eigenvectors would cost more than they give.
_LONGEST_AXIS = 512


class Soap(Optimizer):
    """For short runs of narrow networks, whose correlated channels make plain Adam crawl."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, refresh: int = 20) -> None:
        super().__init__(parameters, {"lr": lr, "betas": (0.9, 0.99), "refresh": refresh})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    self._update(parameter, parameter.grad, group)

    def _update(self, parameter: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state, (fast, slow) = self.state[parameter], group["betas"]
        # A kernel's taps count as one axis.
        gradient = (gradient.flatten(2) if gradient.ndim > 3 else gradient).contiguous()
        axes = [a for a, n in enumerate(gradient.shape) if gradient.ndim > 1 and n <= _LONGEST_AXIS]
        if not state:
            state.update(step=torch.tensor(0.0), mean=0 * gradient, square=0 * gradient)
            for axis in axes:
                eye = torch.eye(gradient.shape[axis], device=gradient.device)
                state.update({f"basis{axis}": eye, f"gram{axis}": 0 * eye})
        state["step"] += 1
        step = int(state["step"])

        bases = [state.get(f"basis{axis}") for axis in range(gradient.ndim)]
        rotated = _rotate(gradient, bases)
        state["mean"].lerp_(rotated, 1 - fast)
        state["square"].lerp_(rotated.square(), 1 - slow)
        spread = (state["square"] / (1 - slow**step)).sqrt_().add_(1e-12)
        inverses = [basis if basis is None else basis.T for basis in bases]
        update = _rotate(state["mean"] / spread, inverses)
        parameter.sub_(update.reshape(parameter.shape), alpha=group["lr"] / (1 - fast**step))

        for axis in axes:
            rows = gradient.movedim(axis, 0).flatten(1)
            state[f"gram{axis}"].addmm_(rows, rows.T, beta=slow, alpha=1 - slow)
            if step == 1 or step % group["refresh"] == 0:
                _refresh(state, axis)


def _refresh(state: dict[str, Tensor], axis: int) -> None:
    """Move to the current eigenvectors of one axis, and take both moments along."""
    gram = state[f"gram{axis}"].double().nan_to_num(0, 0, 0)
    basis = torch.linalg.eigh(gram).eigenvectors.float().contiguous()
    turn = state[f"basis{axis}"].T @ basis
    state[f"basis{axis}"] = basis
    for name, matrix in (("mean", turn), ("square", turn.square())):
        state[name] = (state[name].movedim(axis, -1) @ matrix).movedim(-1, axis).contiguous()


def _rotate(tensor: Tensor, bases: list[Tensor | None]) -> Tensor:
    for basis in bases:
        tensor = (
            tensor.movedim(0, -1) if basis is None else torch.tensordot(tensor, basis, ([0], [0]))
        )
    return tensor
