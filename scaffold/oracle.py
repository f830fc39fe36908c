"""Module @NN@ in torch, and the mistakes that learners make. Arrays arrive as float64 tensors."""

import torch.nn.functional as F
from torch import Tensor

from grader.reference import mistake


def leaky_relu(x: Tensor, slope: float = 0.01) -> Tensor:
    return F.leaky_relu(x, slope)


@mistake(of=leaky_relu)
def slope_ignored(x: Tensor, slope: float = 0.01) -> Tensor:
    """Your result has the default slope although the call gives another. See section @N@.1."""
    return leaky_relu(x)
