"""MX-ARM's layers, rearranged so that a step is a few large matrix products. Results equal the equations'."""

from collections.abc import Iterable
from math import sqrt

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

QUIET_START = 0.05
"""The scale of a residual branch's first weights, so that a new adapter nearly passes its input through."""


class Experts(nn.Module):
    """Eq. 2: two-layer perceptrons shared by all views, averaged with the softmax of each view's fingerprint.

    Args:
        size: Of the tokens, in and out.
        experts: How many perceptrons.
        width: Of each one's hidden layer.
        views: Each gets a fingerprint.
    """

    def __init__(self, size: int, experts: int, width: int, views: Iterable[str]) -> None:
        super().__init__()
        self.width = width
        self.first = nn.Linear(size, experts * width)
        self.second = nn.Parameter(torch.empty(size, experts * width).uniform_(-1, 1) / sqrt(width))
        self.biases = nn.Parameter(torch.zeros(size, experts))
        self.fingerprints = nn.ParameterDict({f"view_{view}": torch.zeros(experts) for view in views})

    def shares(self, view: str) -> Tensor:
        """(experts,) that sum to 1."""
        return self.fingerprints[f"view_{view}"].softmax(0)

    def hidden(self, tokens: Tensor) -> Tensor:
        """All experts' hidden layers, side by side. They do not depend on the view."""
        return functional.gelu(self.first(tokens))

    def mixture(self, view: str) -> tuple[Tensor, Tensor]:
        """The weight and bias that take the hidden layers to this view's weighted average."""
        shares = self.shares(view)
        return self.second * shares.repeat_interleave(self.width), self.biases @ shares


def _mixed(widened: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.linear(functional.gelu(widened), weight, bias)


class AdapterLayer(nn.Module):
    """Eqs. 1 and 2 on (B, R, R), where a row is a token.

    Args:
        regions: R.
        experts: This layer's mixture.
        dropout: After attention.
        residual: Add the tokens to the experts' output.
        attention_size: Of queries, keys and values, which a further map takes back to R. None keeps R, as published.
    """

    def __init__(
        self, regions: int, experts: Experts, dropout: float, residual: bool, attention_size: int | None = None
    ) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(regions, attention_size or regions, bias=False) for _ in range(3))
        self.widen = nn.Linear(attention_size, regions, bias=False) if attention_size else None
        self.norm, self.dropout = nn.LayerNorm(regions), nn.Dropout(dropout)
        self.experts, self.residual = experts, residual
        if residual:
            experts.second.data *= QUIET_START
            (self.widen or self.value).weight.data *= QUIET_START

    def _attend(self, tokens: Tensor) -> Tensor:
        if self.widen is not None:
            query, key, value = (project(tokens)[:, None] for project in (self.query, self.key, self.value))
            return self.widen(self.dropout(functional.scaled_dot_product_attention(query, key, value)[:, 0]))
        queries = functional.linear(tokens, self.key.weight.T @ self.query.weight / sqrt(tokens.shape[2]))
        if tokens.is_cuda:
            one_head = tokens[:, None]
            attended = functional.scaled_dot_product_attention(queries[:, None], one_head, one_head, scale=1)[:, 0]
        else:  # The fused kernel takes its products twice, and gradients that the first layer does not need.
            attended = (queries @ tokens.mT).softmax(2) @ tokens
        return self.dropout(self.value(attended))

    def forward(self, tokens: Tensor, view: str, then: nn.Linear | None = None) -> Tensor:
        """``then`` is a linear map that follows. It is folded into the experts' second layer."""
        tokens = self.norm(tokens + self._attend(tokens))
        weight, bias = self.experts.mixture(view)
        if then is not None:
            weight, bias = then.weight @ weight, then(bias)
        widened = self.experts.first(tokens)
        if self.training and widened.shape[2] > tokens.shape[2]:
            # The hidden layers are then the largest tensors, and their activation is quick to redo going backward.
            mixed = checkpoint(_mixed, widened, weight, bias, use_reentrant=False)
        else:
            mixed = _mixed(widened, weight, bias)
        if self.residual:
            return mixed + (tokens if then is None else functional.linear(tokens, then.weight))
        return mixed


class BertLayer(nn.Module):
    """A transformer layer that normalises after each residual sum, as BERT's do."""

    def __init__(self, size: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, nn.Dropout(dropout)
        self.query = nn.Linear(size, size)
        self.key_value = nn.Linear(size, 2 * size)
        self.output = nn.Linear(size, size)
        self.widen, self.narrow = nn.Linear(size, 2 * size), nn.Linear(2 * size, size)
        self.attention_norm, self.output_norm = nn.LayerNorm(size), nn.LayerNorm(size)

    def forward(self, tokens: Tensor, *, first_only: bool = False) -> Tensor:
        """(B, T, D) to (B, T, D), or to (B, 1, D) where only the CLS token's output is needed."""
        asking = tokens[:, :1] if first_only else tokens
        parts = (self.query(asking), *self.key_value(tokens).chunk(2, dim=2))
        query, key, value = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = self.attention_norm(asking + self.dropout(self.output(attended)))
        widened = self.narrow(functional.gelu(self.widen(tokens)))
        return self.output_norm(tokens + self.dropout(widened))


class Encoder(nn.Module):
    """Eq. 3: region embeddings, a CLS token and BERT layers, from (B, R, D) to (B, D)."""

    def __init__(self, regions: int, size: int, depth: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.cls = nn.Parameter(0.02 * torch.randn(1, 1, size))
        self.regions = nn.Parameter(0.02 * torch.randn(regions, size))
        self.layers = nn.ModuleList(BertLayer(size, heads, dropout) for _ in range(depth))

    def forward(self, tokens: Tensor) -> Tensor:
        cls = self.cls.expand(len(tokens), 1, -1).to(tokens.dtype)
        tokens = torch.cat([cls, tokens + self.regions.to(tokens.dtype)], 1)
        for layer in self.layers:
            tokens = layer(tokens, first_only=layer is self.layers[-1])
        return tokens[:, 0]


class Decoder(nn.Module):
    """Eq. 5: an encoder layer, experts mixed by the target view's fingerprint, and a linear map back to R."""

    def __init__(self, regions: int, layer: BertLayer, experts: Experts) -> None:
        super().__init__()
        self.layer, self.experts = layer, experts
        self.linear = nn.Linear(experts.first.in_features, regions)

    def hidden(self, latent: Tensor) -> Tensor:
        """What all targets share."""
        return self.experts.hidden(self.layer(latent))

    def codes(self, hidden: Tensor, target: str) -> Tensor:
        """``linear`` of these is the reconstruction."""
        return functional.linear(hidden, *self.experts.mixture(target))

    def errors(self, codes: list[tuple[Tensor, Tensor | slice]], target: Tensor) -> list[Tensor]:
        """Each source's mean squared errors against one target view, with no reconstruction ever formed.

        A source is its codes Y and the rows of ``target`` that they belong to. With M the target less the bias,
        |Y W' - M|^2 = <Y (W'W) - 2 M W, Y> + |M|^2, and only Y differs between sources.
        """
        with torch.autocast(target.device.type, enabled=False):  # The terms nearly cancel, so they need full precision.
            weight, bias = self.linear.weight, self.linear.bias
            gram, projected = weight.T @ weight, target @ weight - bias @ weight
            energy = target.square().sum((1, 2)) - 2 * target.sum(1) @ bias + target.shape[1] * bias @ bias
            errors = []
            for source, rows in codes:
                squares = ((source.to(gram.dtype) @ gram - 2 * projected[rows]) * source).sum((1, 2)) + energy[rows]
                errors.append(squares / target.shape[1] ** 2)
            return errors
