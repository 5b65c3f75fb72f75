"""torch.compile as every agent uses it."""

from collections.abc import Callable
from typing import Any

import torch

from softrl.learning.direct_call import DirectCall, flatten_tensors

OPTIONS = {
    # Random numbers come from torch's global generator, as in eager mode, so a resume needs only its state.
    "fallback_random": True,
    # These depend only on their arguments, so the next run may reuse the traced graph.
    "unsafe_marked_cacheable_functions": {
        "torch.autograd.grad": "1",
        "torch.amp.autocast_mode._enter_autocast": "1",
        "torch.amp.autocast_mode._exit_autocast": "1",
    },
}
DEVICE_OPTIONS = {
    "cpu": {"cpp_wrapper": True},  # faster to compile and to call
    "cuda": {"deterministic": True},  # kernels chosen by timing would round differently after a resume
}


class CompiledFunction:
    """Runs `function(tensors, *constants)` as one graph, or eagerly if that fails.

    Args:
        repeats: no Python value changes until `discard`. On a CPU, the guards are then checked only once. On
            a GPU, the caller captures a CUDA graph; otherwise this does, if `allow_cuda_graph`, and the next
            call of any such function overwrites the results.
    """

    kernel_call: tuple[Any, Any, Any] | None  # the latest kernel, with its arguments and outputs

    def __init__(
        self,
        function: Callable[..., Any],
        device: torch.device,
        repeats: bool,
        warn: Callable[[str], None],
        allow_cuda_graph: bool,
    ) -> None:
        from torch import _dynamo as dynamo

        dynamo.config.trace_autograd_ops, dynamo.config.optimize_ddp = True, False
        self.options: Any = OPTIONS | DEVICE_OPTIONS.get(device.type, {})
        if device.type == "cuda":
            self.options["triton.cudagraphs"] = allow_cuda_graph and not repeats
        self.function, self.warn, self.failed, self.is_stable = function, warn, False, False
        self.calls_directly, self.direct_calls = repeats and device.type == "cpu", dict[Any, DirectCall]()
        self.graph = torch.compile(function, fullgraph=True, dynamic=False, backend=self._compile_graph)

    def __call__(self, *arguments: Any) -> Any:
        if not self.calls_directly:
            return self._call_with_guards(*arguments)
        inputs = flatten_tensors(arguments[0] if arguments else ())
        key = *arguments[1:], *[tensor.shape for tensor in inputs]
        if direct_call := self.direct_calls.get(key):
            return direct_call(inputs)
        result = self._call_with_guards(*arguments)
        if self.is_stable and self.kernel_call:
            try:
                self.direct_calls[key] = DirectCall(*self.kernel_call, inputs, result)
            except LookupError:
                self.calls_directly = False
        return result

    def discard(self) -> None:
        self.direct_calls.clear()

    def _call_with_guards(self, *arguments: Any) -> Any:
        """Afterwards, `is_stable` says whether the call passed the guards of an existing graph."""
        self.is_stable, self.kernel_call = not self.failed, None
        if not self.failed:
            try:
                return self.graph(*arguments)
            except (
                torch._dynamo.exc.TorchDynamoException,
                torch._dynamo.exc.FailOnRecompileLimitHit,
            ) as error:
                self.warn(f"Training without compilation, which is slower. {_format_failure_reason(error)}")
                self.failed, self.is_stable = True, False
        return self.function(*arguments)

    def _compile_graph(self, graph: Any, example_inputs: Any) -> Callable[..., Any]:
        from torch import _inductor as inductor

        self.is_stable, kernel = False, inductor.compile(graph, example_inputs, self.options)

        def call_and_record(*arguments: Any) -> Any:
            outputs = kernel(*arguments)
            self.kernel_call = kernel, arguments, outputs
            return outputs

        return call_and_record if self.calls_directly else kernel


def _format_failure_reason(error: Exception) -> str:
    from torch._inductor.exc import CppCompileError

    if isinstance(error, torch._dynamo.exc.FailOnRecompileLimitHit):
        return "A loss reads a Python value that changes between updates, such as self.updates. Use a buffer."
    cause = getattr(error, "inner_exception", error)
    reason = str(cause).strip().partition("\n")[0]
    # Older releases give the linker their directory unquoted.
    if isinstance(cause, CppCompileError) and " " in torch.__file__ and torch.__version__ < "2.16":
        reason += f". Use torch 2.16, which compiles from a path with a space: {torch.__file__}"
    return reason
