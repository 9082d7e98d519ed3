"""Quick FP16 convolutions on a CPU, where torch's own kernels are up to sixty times slower."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

_PLAIN = ("input", "weight", "bias", "stride", "padding", "dilation", "groups")
_TRANSPOSED = (*_PLAIN[:5], "output_padding", "groups", "dilation")
_PARAMETERS = dict.fromkeys((torch.conv1d, torch.conv2d), _PLAIN) | dict.fromkeys(
    (torch.conv_transpose1d, torch.conv_transpose2d), _TRANSPOSED
)
_DEFAULTS = {
    "bias": None,
    "stride": 1,
    "padding": 0,
    "dilation": 1,
    "output_padding": 0,
    "groups": 1,
}


class QuickHalves(TorchFunctionMode):
    """Inside it, an FP16 convolution sums in FP32 and rounds at the end, as tensor cores do."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        names, kwargs = _PARAMETERS.get(func, ()), kwargs or {}
        given: dict[str, Any] = _DEFAULTS | dict(zip(names, args, strict=False)) | kwargs
        if not names or given["input"].dtype != torch.float16 or isinstance(given["padding"], str):
            return func(*args, **kwargs)
        for name in ("stride", "padding", "dilation", "output_padding"):
            if isinstance(given[name], int):
                given[name] = [given[name]] * (given["weight"].dim() - 2)
        given |= dict.fromkeys(("benchmark", "deterministic", "cudnn_enabled", "allow_tf32"), False)
        # This is the operator that the tracer records, in FP16, before the widening takes over.
        with _Widening():
            return torch._convolution(**given, transposed=names is _TRANSPOSED)


class _Widening(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not torch.ops.aten._convolution.default:
            return func(*args, **(kwargs or {}))
        return func(*(x.float() if isinstance(x, Tensor) else x for x in args)).half()
