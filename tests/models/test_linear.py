import pytest
import torch

from mmt_ray.models.linear import Linear


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("rows", [0, 1, 300])
def test_inference_gives_the_product_in_double_precision_also_for_strided_inputs(rows, bias):
    torch.manual_seed(0)
    layer, x = Linear(70, 33, bias), torch.randn(3, rows, 140)[..., ::2].transpose(0, 1)
    expected = x.double() @ layer.weight.double().T + (layer.bias.double() if bias else 0)
    with torch.inference_mode():
        torch.testing.assert_close(layer(x), expected.float())
