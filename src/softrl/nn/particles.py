"""Functions of a distribution that is represented by samples. Particles are [B,K,d]."""

import math

import torch
from torch import Tensor


def compute_stein_direction(sources: Tensor, scores: Tensor, particles: Tensor) -> Tensor:
    """Return SVGD's step, given ∇log p at `sources` (Liu and Wang, arXiv 1608.04471, eq. 8)."""
    offsets = particles[:, None] - sources[:, :, None]  # [B,source,particle,d]
    squared = offsets.square().sum(-1, keepdim=True)
    median = squared.flatten(1).median(-1).values[:, None, None, None]
    bandwidth = (median / math.log(sources.shape[1])).clamp(min=1e-3)
    kernel = (-squared / bandwidth).exp()
    return (kernel * (scores[:, :, None] + 2 * offsets / bandwidth)).mean(1)  # attraction + repulsion


def estimate_entropy(particles: Tensor) -> Tensor:
    """Return the Kozachenko–Leonenko estimate, [B]. Few particles bias it upward, most near a bound."""
    count, size = particles.shape[1:]
    squared = (particles[:, None] - particles[:, :, None]).square().sum(-1)
    diagonal = torch.eye(count, dtype=torch.bool, device=particles.device)
    nearest = squared.masked_fill(diagonal, math.inf).amin(-1).clamp(min=1e-12)
    log_unit_ball = size / 2 * math.log(math.pi) - math.lgamma(size / 2 + 1)
    harmonic = sum(1 / k for k in range(1, count))  # ψ(count) − ψ(1)
    return size / 2 * nearest.log().mean(-1) + log_unit_ball + harmonic
