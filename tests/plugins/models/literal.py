"""The papers' equations as printed, with no rearrangement. They read the fast networks' parameters."""

from math import sqrt

import torch
from torch.nn import functional as F


def experts(module, tokens, view):
    """Eq. 2."""
    total = 0
    for number, share in enumerate(module.fingerprints[f"view_{view}"].softmax(0)):
        own = slice(number * module.width, (number + 1) * module.width)
        hidden = F.gelu(F.linear(tokens, module.first.weight[own], module.first.bias[own]))
        total = total + share * F.linear(hidden, module.second[:, own], module.biases[:, number])
    return total


def adapter(layer, matrix, view):
    """Eqs. 1 and 2."""
    query, key, value = layer.query(matrix), layer.key(matrix), layer.value(matrix)
    attended = layer.dropout((query @ key.mT / sqrt(query.shape[2])).softmax(-1) @ value)
    tokens = layer.norm(matrix + (layer.widen(attended) if layer.widen else attended))
    mixed = experts(layer.experts, tokens, view)
    return mixed + tokens if layer.residual else mixed


def bert(layer, tokens):
    parts = (layer.query(tokens), *layer.key_value(tokens).chunk(2, -1))
    query, key, value = (part.unflatten(2, (layer.heads, -1)).transpose(1, 2) for part in parts)
    attended = ((query @ key.mT / sqrt(query.shape[-1])).softmax(-1) @ value).transpose(1, 2).flatten(2)
    tokens = layer.attention_norm(tokens + layer.dropout(layer.output(attended)))
    widened = layer.narrow(F.gelu(layer.widen(tokens)))
    return layer.output_norm(tokens + layer.dropout(widened))


def mx_arm(network, inputs, present, labels, temperature=0.1):
    """The main view's logits and the three losses of eq. 9."""
    latent, embedding, logits, views = {}, {}, {}, network.views
    for view in views:
        tokens = inputs[view]
        for layer in network.adapter:
            tokens = adapter(layer, tokens, view)
        latent[view] = network.project(tokens)
        read_out = network.readouts[f"view_{view}"]((tokens + inputs[view]) / 2) if network.readouts else 0
        encoder = network.encoder
        tokens = torch.cat([encoder.cls.expand(len(labels), 1, -1), latent[view] + encoder.regions], 1)
        for layer in encoder.layers:
            tokens = bert(layer, tokens)
        embedding[view] = tokens[:, 0] + (network.readout(latent[view]) if network.readout else 0)
        logits[view] = network.head(embedding[view]) + read_out

    classification = sum(F.cross_entropy(logits[v][present[v]], labels[present[v]]) for v in views)

    main, others, terms = views[0], views[1:], []
    for i in range(len(labels)):
        if present[main][i] and any(present[view][i] for view in others):
            weights = {
                view: (F.cosine_similarity(embedding[main][i], embedding[view]) / temperature).exp() * present[view]
                for view in others
            }
            terms.append(-(sum(weights[v][i] for v in others) / sum(weights[v].sum() for v in others)).log())

    reconstruction = 0
    for source in views:
        encoded = bert(network.decoder.layer, latent[source])
        for target in views:
            rebuilt = network.decoder.linear(experts(network.decoder.experts, encoded, target))
            errors = (rebuilt - inputs[target]).square().mean((1, 2))
            reconstruction = reconstruction + errors[present[source] & present[target]].mean()

    losses = {"classification": classification, "alignment": sum(terms) / len(terms), "reconstruction": reconstruction}
    return logits[main] * present[main][:, None], losses


def adjacency(features, neighbours):
    """The paper's symmetric k-nearest-neighbour matrix with self loops."""
    nearest = torch.cdist(features, features).fill_diagonal_(torch.inf).topk(neighbours, largest=False).indices
    joined = torch.zeros(len(features), len(features), dtype=torch.bool).scatter(1, nearest, True)
    return (joined | joined.T).fill_diagonal_(True)


def graph_layer(layer, features, joined):
    """Eqs. 1 and 2, or a GCN layer, on the dense adjacency."""
    projected = features @ layer.lin.weight.T
    if not hasattr(layer, "att_src"):
        scale = joined.sum(1).to(features.dtype).rsqrt()
        return (joined * scale * scale[:, None]) @ projected + layer.bias
    heads = projected.unflatten(1, (layer.heads, -1)).transpose(0, 1)
    source, target = ((heads * vector[0, :, None]).sum(2) for vector in (layer.att_src, layer.att_dst))
    scores = F.leaky_relu(target[:, :, None] + source[:, None, :], 0.2).masked_fill(~joined, -torch.inf)
    return (scores.softmax(2) @ heads).mean(0) + layer.bias


def cross_view(network, inputs, graphs, labels, margin=0.03):
    """The logits and the three losses of eq. 11, with N x N matrices throughout."""
    embeddings = [
        F.elu(branch.project(torch.cat([inputs[branch.view], F.elu(gathered)], 1)))
        for branch in network.branches
        for gathered in [graph_layer(branch.convolution, inputs[branch.view], graphs[branch.view])]
    ]
    logits = [branch.head(embedding) for branch, embedding in zip(network.branches, embeddings, strict=True)]
    unit = F.normalize(sum(embeddings), dim=1)
    similarity, identity, same = unit @ unit.T, torch.eye(len(unit)), labels[:, None] == labels
    first, second = graphs.values()
    alike, unlike = first & second & same & (identity == 0), ~first & ~second & ~same
    losses = {
        "classification": sum(F.cross_entropy(each, labels) for each in logits),
        "contrastive": ((1 - similarity).square() * alike).sum() / alike.sum()
        + ((similarity - margin).relu().square() * unlike).sum() / unlike.sum(),
        "diagonal": (similarity - identity).square().mean(),
    }
    return sum(logits) / 2, losses
