"""The user-defined network that the `own-network` fixture names. Its parameter names and shapes must not change."""

from torch import nn


class SumNet(nn.Module):
    def __init__(self, inputs, outputs, width=32):
        super().__init__()
        self.embeddings = nn.ModuleList(nn.Linear(size, width) for size in inputs)
        self.head = nn.Linear(width, outputs)

    def forward(self, arrivals):
        return self.head(sum(self.embeddings[step](arrival) for step, arrival in enumerate(arrivals)).relu())
