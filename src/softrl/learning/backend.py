"""How a learner's tensor functions run: eagerly, compiled, or as CUDA graphs."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from softrl.learning.compiler import CompiledFunction
from softrl.learning.cuda_graph import CudaGraph

log = logging.getLogger(__name__)

type Function = Callable[..., Any]


class Backend:
    """With `repeats`, no Python value changes between calls of `discard_graphs`, so calls skip the guards."""

    def __init__(self, device: torch.device, compiles: bool, repeats: bool = False) -> None:
        self.device, self.compiles, self.repeats = device, compiles, repeats
        self.functions: list[CompiledFunction] = []
        self.graphs: list[CudaGraph] = []
        self.warn_once = cache(log.warning)

    def is_compiled(self) -> bool:
        return self.compiles and not any(function.failed for function in self.functions)

    def compile(self, function: Function, allow_cuda_graph: bool = True) -> Function:
        if not self.compiles:
            return function
        if all(function.__code__ is not other.function.__code__ for other in self.functions):
            torch._dynamo.reset_code(function.__code__)  # earlier agents' graphs count toward a limit
        compiled = CompiledFunction(function, self.device, self.repeats, self.warn_once, allow_cuda_graph)
        self.functions.append(compiled)
        return compiled

    def capture(self, function: Function) -> Function:
        """All of the user's code in `function` must be compiled."""
        if not (self.repeats and self.compiles and self.device.type == "cuda"):
            return function
        self.graphs.append(CudaGraph(function, self.is_compiled))
        return self.graphs[-1]

    def discard_graphs(self) -> None:
        """Call this after callbacks have run, which may have changed a value that a graph holds."""
        for graph in self.graphs + self.functions:
            graph.discard()
