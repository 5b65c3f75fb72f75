import math

import pytest
import torch
from pytest import approx

from softrl.nn import Shannon, SquashedGaussian, Temperature, Tsallis, Unregularized
from softrl.nn.particles import estimate_entropy


def compute_soft_greedy_solution(regularizer, q, temperature):
    q = torch.tensor([q])
    policy = regularizer.policy(q, torch.tensor(temperature))
    return policy.probs[0].tolist(), float(policy.expectation(q) + temperature * policy.entropy())


@pytest.mark.parametrize(
    ("regularizer", "q", "temperature", "policy", "value"),
    [
        (Shannon(), [1.0, 2.0], 0.5, [0.1192, 0.8808], 2.06346),
        (Shannon(), [1000.0, 1000.0], 0.01, [0.5, 0.5], 1000.0069),
        (Tsallis(), [1.0, 1.5], 1.0, [0.25, 0.75], 1.5625),
        (Tsallis(), [1.0, 1.5, -3.0], 1.0, [0.25, 0.75, 0], 1.5625),
        (Unregularized(), [3.0, 1.0, 3.0], 0.0, [0.5, 0, 0.5], 3),
    ],
)
def test_soft_greedy_policy_and_value(regularizer, q, temperature, policy, value):
    assert compute_soft_greedy_solution(regularizer, q, temperature) == (
        approx(policy, abs=1e-4),
        approx(value, abs=1e-4),
    )


def test_sample_frequencies_match_probabilities_including_zero():
    policy = Tsallis().argmax(torch.tensor([[1.0, 1.5, -3.0]]).expand(20_000, 3))
    frequencies = policy.sample().bincount(minlength=3) / 20_000
    assert frequencies.tolist() == [approx(0.25, abs=0.01), approx(0.75, abs=0.01), 0]


def test_log_density_is_exact_where_tanh_saturates():
    mean, log_std = torch.full((1, 1), 20.0, requires_grad=True), torch.zeros(1, 1, requires_grad=True)
    _, log_prob = SquashedGaussian(mean, log_std).sample_with_log_prob(torch.zeros(1, 1))
    assert log_prob.item() == approx(37.695, abs=1e-3)
    assert [g.item() for g in torch.autograd.grad(log_prob, [mean, log_std])] == approx([2, -1])


def test_log_density_agrees_with_torch_distributions():
    mean, log_std = torch.randn(50, 3).double() / 2, torch.randn(50, 3).double() / 4
    action, log_prob = SquashedGaussian(mean, log_std).sample_with_log_prob()
    normal = torch.distributions.Normal(mean, log_std.exp())
    squashed = torch.distributions.TransformedDistribution(normal, torch.distributions.TanhTransform())
    torch.testing.assert_close(log_prob, squashed.log_prob(action).sum(-1))


def test_max_entropy_constant_matches_numerical_maximum():
    noise = torch.special.ndtri((torch.arange(100_000).double()[:, None] + 0.5) / 100_000)
    policies = [SquashedGaussian(0 * noise, 0 * noise + math.log(std)) for std in (0.8, 0.874, 0.95)]
    narrow, best, wide = (-policy.sample_with_log_prob(noise)[1].mean().item() for policy in policies)
    assert max(narrow, wide) < best == approx(SquashedGaussian.MAX_ENTROPY, abs=2e-4)


def test_temperature_rises_then_falls_and_stays_positive():
    temperature, values = Temperature(1.0, target_entropy=0.0), []
    optimizer = torch.optim.SGD(temperature.parameters(), lr=1)
    for entropy in (-1.0, 20.0):
        optimizer.zero_grad()
        temperature.loss(torch.tensor([entropy])).backward()
        optimizer.step()
        values.append(temperature().item())
    assert values == approx([math.e, math.exp(-19)], rel=1e-5, abs=0)


def test_entropy_estimate_of_a_gaussian():
    estimate = estimate_entropy(0.5 * torch.randn(200, 128, 2)).mean().item()
    assert estimate == approx(math.log(2 * math.pi * math.e * 0.25), abs=0.05)
