"""Collective operations."""

from torch import Tensor, distributed, nn


def get_world_size() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def gather_from_ranks[Value](value: Value, world_size: int) -> list[Value]:
    values = [value] * world_size
    if len(values) > 1:
        distributed.all_gather_object(values, value)
    return values


def average_over_ranks(tensors: list[Tensor]) -> None:
    """Average in place, with one message. A strategy's `reduce` would add a barrier for each tensor."""
    flat = nn.utils.parameters_to_vector(tensors) / get_world_size()
    distributed.all_reduce(flat)
    for tensor, mean in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.copy_(mean.view_as(tensor))
