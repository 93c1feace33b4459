"""The compiled `complex_product`. It makes one pass over the rows, where PyTorch makes a dozen."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from embedlab.jit.compiler import Floats, inline_kernel, threaded_kernel


class FusedProduct(torch.autograd.Function):
    """Multiplies two contiguous complex tensors of the same shape [..., dim], with autograd.

    `sign` is -1 to conjugate the second tensor, and otherwise 1.
    """

    @staticmethod
    def forward(context: Any, a: Tensor, b: Tensor, sign: float) -> Tensor:
        context.save_for_backward(a, b)
        context.sign = sign
        product = torch.empty_like(a)
        _forward(_rows(a), _rows(b), sign, _rows(product))
        return product

    @staticmethod
    def backward(context: Any, grads: Tensor) -> tuple[Tensor, Tensor, None]:
        a, b = context.saved_tensors
        a_grads, b_grads = torch.empty_like(a), torch.empty_like(b)
        _backward(context.sign, *map(_rows, (a, b, grads.contiguous(), a_grads, b_grads)))
        return a_grads, b_grads, None


def _rows(tensor: Tensor) -> Floats:
    return tensor.detach().numpy().reshape(-1, tensor.shape[-1])


@threaded_kernel
def _forward(a: Floats, b: Floats, sign: float, out: Floats) -> None:
    for i in prange(len(a)):
        multiply(a[i], b[i], sign, 1.0, out[i])


@threaded_kernel
def _backward(
    sign: float, a: Floats, b: Floats, grads: Floats, a_grads: Floats, b_grads: Floats
) -> None:
    for i in prange(len(a)):
        multiply(grads[i], b[i], -sign, 1.0, a_grads[i])
        multiply(grads[i], a[i], -1.0, sign, b_grads[i])


@inline_kernel
def multiply(a: Floats, b: Floats, b_sign: float, out_sign: float, out: Floats) -> None:
    """Set `out` to a·b. A sign of -1 conjugates `b` or the result."""
    half = len(a) // 2
    a2, b2, out2 = a[half:], b[half:], out[half:]
    for d in range(half):
        w, x, y, z = a[d], a2[d], b[d], np.float32(b_sign) * b2[d]
        out[d] = w * y - x * z
        out2[d] = np.float32(out_sign) * (x * y + w * z)
