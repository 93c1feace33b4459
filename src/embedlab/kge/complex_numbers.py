"""Complex vectors stored as [real half, imaginary half]."""

import torch
from torch import Tensor


def complex_product(a: Tensor, b: Tensor, *, conjugate: bool = False) -> Tensor:
    """a·b, or a·conj(b), of two tensors [..., dim]."""
    (a_real, a_imaginary), (b_real, b_imaginary) = a.chunk(2, dim=-1), b.chunk(2, dim=-1)
    sign = -1 if conjugate else 1
    real = torch.addcmul(a_real * b_real, a_imaginary, b_imaginary, value=-sign)
    imaginary = torch.addcmul(a_imaginary * b_real, a_real, b_imaginary, value=sign)
    return torch.cat([real, imaginary], dim=-1)
