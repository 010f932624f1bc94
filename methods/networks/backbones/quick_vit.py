"""A timm ViT's features, with less work than its own forward pass. For inference in float32.

The last block computes only the class token. Each branch adds straight into the tokens, with the
layer scale folded into its last weights.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def fits(network: Any) -> bool:
    """Whether it is a ViT of plain blocks that reads its class token."""
    from timm.layers import Attention, Mlp
    from timm.models.vision_transformer import Block, VisionTransformer

    if type(network) is not VisionTransformer or network.global_pool != "token":
        return False
    blocks: Any = network.blocks
    return all(
        (type(block), type(block.attn), type(block.mlp)) == (Block, Attention, Mlp)
        and getattr(block.attn, "gate", None) is None
        and block.attn.proj.bias is not None
        for block in blocks
    )


def quicken(network: Any) -> nn.Module:
    """Replaces its blocks. It must be on its device already."""
    last = len(network.blocks) - 1
    blocks = (_Block(block, depth == last) for depth, block in enumerate(network.blocks))
    network.blocks = nn.Sequential(*blocks)
    return network


class _Block(nn.Module):
    def __init__(self, block: Any, last: bool) -> None:
        super().__init__()
        self.block, self.kept = block, slice(1 if last else None)
        self.add_attention = _Residual(block.attn.proj, block.ls1)
        self.add_mlp = _Residual(block.mlp.fc2, block.ls2)

    def forward(self, tokens: Tensor) -> Tensor:
        block, attention, mlp = self.block, self.block.attn, self.block.mlp
        qkv = attention.qkv(block.norm1(tokens)).unflatten(2, (3, attention.num_heads, -1))
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        q, k = attention.q_norm(q[:, :, self.kept]), attention.k_norm(k)
        mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        mixed = getattr(attention, "norm", nn.Identity())(mixed)
        tokens = self.add_attention(tokens[:, self.kept].contiguous(), mixed)
        return self.add_mlp(tokens, mlp.norm(_activate(mlp.act, mlp.fc1(block.norm2(tokens)))))


class _Residual(nn.Module):
    """tokens + scale(linear(inputs)). It overwrites the tokens."""

    def __init__(self, linear: nn.Linear, scale: nn.Module) -> None:
        super().__init__()
        self.weight = scale(linear.weight.detach().T).detach().T.contiguous()
        self.bias = scale(linear.bias.detach()).detach()

    def forward(self, tokens: Tensor, inputs: Tensor) -> Tensor:
        return tokens.add_(F.linear(inputs, self.weight, self.bias))


def _activate(activation: nn.Module, values: Tensor) -> Tensor:
    if type(activation) is nn.GELU:
        return torch.ops.aten.gelu_(values, approximate=activation.approximate)
    return activation(values)
