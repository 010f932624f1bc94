from copy import deepcopy

import pytest
import torch
from torch import nn

from dabench.orchestrator.trial.onednn import use_onednn


@pytest.mark.parametrize(("rows", "bias"), [(1, True), (2, False), (37, True)])
def test_values_and_first_and_second_gradients_are_those_of_plain_layers(rows, bias):
    torch.manual_seed(rows)
    plain = nn.Sequential(nn.Linear(300, 200, bias), nn.Tanh(), nn.Linear(200, 170, bias))
    quick = deepcopy(plain)
    use_onednn(quick)
    if type(quick[0]) is nn.Linear:
        pytest.skip("this PyTorch has no oneDNN or no MKL")
    inputs = torch.randn(rows, 600)[:, ::2].requires_grad_()

    def derivatives(network):
        outputs = network(inputs)
        [slope] = torch.autograd.grad(outputs.sum(), inputs, create_graph=True)
        loss = outputs.square().mean() + slope.square().mean()
        return outputs, slope, torch.autograd.grad(loss, [inputs, *network.parameters()])

    torch.testing.assert_close(derivatives(quick), derivatives(plain))
