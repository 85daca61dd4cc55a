"""What the scans share."""

from typing import Any

from torch import Tensor
from torch.autograd import Function


class Scan(Function):
    @classmethod
    def run(cls, *arguments: Tensor) -> Any:
        return cls.apply(*arguments)


def weight_gradient(d_y_FBO: Tensor, x_FBC: Tensor) -> Tensor:
    """Of W in y = W·x."""
    return d_y_FBO.flatten(0, 1).T @ x_FBC.flatten(0, 1)
