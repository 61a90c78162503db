"""Sorts the nodes of a graph into communities with graph attention, from the labels of a few.

The graph is two lists of node numbers. `x[sources]` sends each node's row along its edges, and
`.at[targets]` combines the rows that arrive.
"""

import argparse

import weft as wf
from weft import Tensor, nn, optim
from weft.nn import functional as F

NODES, EDGES, FEATURES, COMMUNITIES, LABELLED = 1000, 10_000, 16, 4, 200


def softmax_by_target(scores: Tensor, targets: Tensor) -> Tensor:
    """Weights that add up to 1 over the edges into each node."""
    shape = (NODES, *scores.shape[1:])
    peaks = wf.full(shape, -wf.inf).at[targets].max(wf.stop_gradient(scores))
    weights = wf.exp(scores - peaks[targets])
    return weights / wf.zeros(shape).at[targets].add(weights)[targets]


class Attention(nn.Module):
    """Each head adds a weighted mean of its neighbours' messages to a node's own."""

    def __init__(self, inputs: int, heads: int, width: int) -> None:
        self.own, self.message = nn.Linear(inputs, heads * width), nn.Linear(inputs, heads * width)
        self.sending, self.receiving = nn.Linear(inputs, heads), nn.Linear(inputs, heads)
        self.by_head = nn.Unflatten(1, (heads, width))

    def forward(self, x: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
        scores = F.leaky_relu(self.sending(x)[sources] + self.receiving(x)[targets], 0.2)
        messages = softmax_by_target(scores, targets)[:, :, None] * self.by_head(self.message(x))[sources]
        return wf.reshape(self.by_head(self.own(x)).at[targets].add(messages), (NODES, -1))


class Network(nn.Module):
    def __init__(self) -> None:
        self.first, self.second = Attention(FEATURES, 4, 8), Attention(32, 1, COMMUNITIES)
        self.dropout = nn.Dropout(0.5)

    def forward(self, x: Tensor, *edges: Tensor) -> Tensor:
        logits: Tensor = self.second(self.dropout(F.elu(self.first(x, *edges))), *edges)
        return logits


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a graph attention network.")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    wf.set_default_device(args.device)

    # A node's features only hint at its community, but most edges stay inside one.
    labels = wf.arange(NODES) % COMMUNITIES
    centres = 0.3 * wf.random.normal((COMMUNITIES, FEATURES))
    x = centres[labels] + wf.random.normal((NODES, FEATURES))
    sources, anywhere = wf.random.integers((2, EDGES), 0, NODES)
    inside = anywhere - labels[anywhere] + labels[sources]
    targets = wf.where(wf.random.uniform((EDGES,)) < 0.7, inside, anywhere)

    model = Network()
    adam = optim.Adam(model.parameters(), lr=0.01, weight_decay=1e-3)

    def loss() -> Tensor:
        return F.cross_entropy(model(x, sources, targets)[:LABELLED], labels[:LABELLED])

    def accuracy(guesses: Tensor) -> float:
        return float(wf.mean(guesses[LABELLED:] == labels[LABELLED:]))

    wf.Trainer(model, loss, adam, args.device).fit(steps=args.steps)
    nearest = wf.formula("c[i] := argmin(j: sum(k: (X[i,k] - C[j,k])^2))", X=x, C=centres)
    print(f"accuracy from features alone, at best: {accuracy(nearest):.3f}")
    print(f"accuracy of the network: {accuracy(wf.argmax(model.eval()(x, sources, targets), axis=1)):.3f}")


if __name__ == "__main__":
    main()
