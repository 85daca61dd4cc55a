"""A linear layer that is quicker at inference on a CPU."""

import torch
from torch import Tensor, nn

LEAST_PRODUCTS = 2**20
"""Below this, oneDNN's start-up costs more than it saves."""
_ONEDNN = torch.backends.mkldnn.is_available()


class Linear(nn.Linear):
    """torch gives fp32 products to MKL, which on AMD's processors takes twice as long as oneDNN."""

    def forward(self, input: Tensor) -> Tensor:
        large = input.numel() * self.out_features >= LEAST_PRODUCTS
        if large and _ONEDNN and input.is_cpu and input.dtype == torch.float32 and torch.is_inference_mode_enabled():
            output: Tensor = torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")
            return output
        return nn.functional.linear(input, self.weight, self.bias)
