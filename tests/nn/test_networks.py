import os

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from pytest import approx

from softrl.envs import ObservationAdapter
from softrl.errors import SoftRLError
from softrl.nn import Network
from softrl.nn.normalization import BatchRenorm, RunningNormalizer
from tests.helpers import run_on_two_ranks

VECTOR_ADAPTER = ObservationAdapter(Box(-1, 1, (3,)))


def test_members_of_an_ensemble_are_independent():
    network = Network(VECTOR_ADAPTER, [8, 8], 1, members=3, norm="layer")
    outputs = network(torch.randn(5, 3))
    assert outputs.shape == (3, 5, 1)
    for gradient in torch.autograd.grad(outputs[1].sum(), list(network.parameters())):
        assert gradient[1].any() and not gradient[[0, 2]].any()


def test_outputs_near_300_keep_their_precision_under_bf16():
    network, obs = Network(VECTOR_ADAPTER, [8], 2), torch.randn(5, 3)
    network.head.bias.data += 300.7
    with torch.autocast("cpu", torch.bfloat16):
        mixed = network(obs)
    torch.testing.assert_close(mixed, network(obs), atol=0.02, rtol=0)


@pytest.mark.parametrize("shape", [(84, 84, 3), (4, 84, 84), (10, 10, 4), (2, 2, 1)])
def test_images_of_any_layout_get_an_encoder(shape):
    network = Network(ObservationAdapter(Box(0, 255, shape, np.uint8)), [8], 2)
    assert network.encoder.layers[0].in_channels == min(shape)
    assert network(torch.rand(5, *shape)).shape == (5, 2)


def test_network_larger_than_memory_is_rejected():
    with pytest.raises(SoftRLError, match=r"GB.*agent\.hidden"):
        Network(VECTOR_ADAPTER, [10**6, 10**6], 1)


def test_running_statistics_cover_all_batches():
    normalizer, obs = RunningNormalizer((2,)), torch.randn(400, 2) * 5 + torch.arange(400)[:, None]
    for batch in obs.chunk(10):
        normalizer.update(batch)
    torch.testing.assert_close(normalizer(obs), (obs - obs.mean(0)) / obs.std(0, correction=0))


def test_batch_renorm_starts_as_batch_norm_and_ends_on_running_statistics():
    norm, x = BatchRenorm(4), torch.randn(64, 4) + 1
    torch.testing.assert_close(norm(x, True), torch.nn.BatchNorm1d(4, eps=1e-3)(x))
    torch.testing.assert_close(norm.mean[0], 0.01 * x.mean(0))
    norm.batches += norm.WARMUP
    torch.testing.assert_close(norm(x, False), norm(x, True))


def test_batch_renorm_uses_running_statistics_in_eval_mode():
    norm, x = BatchRenorm(4).eval(), torch.randn(64, 4) + 1
    torch.testing.assert_close(norm(x, True), x / 1.001**0.5)
    assert norm.batches == 0


def compute_renorm_gradient(world_size):
    rank = int(os.environ.get("LOCAL_RANK", 0))
    if world_size > 1:
        torch.distributed.init_process_group("gloo", rank=rank)
    torch.manual_seed(0)
    network, obs = (
        Network(VECTOR_ADAPTER, [8], 1, norm="batch"),
        torch.randn(16, 3) + torch.arange(16)[:, None],
    )
    network(obs.chunk(world_size)[rank], batch_statistics=True).square().mean().backward()
    return torch.cat([parameter.grad.flatten() for parameter in network.parameters()])


def test_batch_renorm_gives_the_same_gradient_on_two_ranks_as_on_one():
    torch.testing.assert_close(
        sum(run_on_two_ranks(compute_renorm_gradient, 2)) / 2, compute_renorm_gradient(1)
    )


def test_dropout_zeroes_configured_fraction_and_preserves_mean():
    network, obs = Network(VECTOR_ADAPTER, [1], 1, dropout=0.2), torch.zeros(100_000, 3)
    for name, weight in network.named_parameters():
        weight.data.fill_(name != "head.bias")
    values, counts = network(obs).unique(return_counts=True)
    assert values.tolist() == approx([0, 1.25]) and counts[0] == approx(20_000, abs=500)
    assert network.eval()(obs).unique().tolist() == [1]


@pytest.mark.parametrize("hidden", [[], [8, 8]])
@pytest.mark.parametrize("members", [None, 2])
def test_output_is_independent_of_action_requires_grad(hidden, members):
    network = Network(VECTOR_ADAPTER, hidden, 1, action_size=2, members=members).double()
    obs, action = torch.randn(5, 3).double(), torch.randn(5, 2).double()
    torch.testing.assert_close(network(obs, action), network(obs, action.requires_grad_()))
    assert torch.autograd.gradcheck(lambda a: network(obs, a), action)


@pytest.mark.parametrize(
    "observations", [VECTOR_ADAPTER, ObservationAdapter(Box(0, 255, (5, 5, 3), np.uint8))]
)
@pytest.mark.parametrize("norm", [None, "layer", "batch"])
def test_forward_subset_matches_rows_of_full_ensemble(observations, norm):
    network = Network(observations, [8], 1, action_size=2, members=4, norm=norm)
    inputs, members = (torch.rand(5, *observations.shape), torch.rand(5, 2)), torch.tensor([3, 1])
    for weight in network.parameters():
        weight.data.normal_()
    torch.testing.assert_close(network.forward_subset(members, *inputs), network(*inputs)[members])
