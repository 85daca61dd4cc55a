"""Your own model and loop on the demo flights, trained with the MWO weights or the MMCL schedule that a study found.

mmt-ray demo      # or: mmt-ray search mmt_ray/data/demo/flights.yaml --method mmcl
python examples/own_loop.py flights-mwo      # or flights-mmcl
"""

import sys

import pandas as pd
import torch
from torch import nn

from mmt_ray import api, downstream

BATCH, EPOCHS, RATE = 256, 6, 0.01


def read(experiment):
    """Each arrival's numbers as standard scores, whether it came, and the labels."""
    table = pd.read_csv(experiment.data.table)
    parts = [table[arrival.columns].select_dtypes("number") for arrival in experiment.data.arrivals]
    arrivals = [torch.tensor(((part - part.mean()) / part.std()).to_numpy()).float() for part in parts]
    present = torch.stack([~arrival.isnan().all(1) for arrival in arrivals], 1)
    return [arrival.nan_to_num() for arrival in arrivals], present, torch.tensor(table.late.eq("yes").tolist()).float()


class Model(nn.Module):
    def __init__(self, sizes, width=16):
        super().__init__()
        self.embeddings = nn.ModuleList(nn.Linear(size, width) for size in sizes)
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(width, 1))

    def forward(self, arrivals):
        """Logits (instance, step), each from the arrivals up to that step."""
        embedded = [embed(arrival) for embed, arrival in zip(self.embeddings, arrivals, strict=True)]
        return self.head(torch.stack(embedded, 1).cumsum(1))[..., 0]


def descend(optimiser, loss):
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def train_with_mwo(experiment, model, losses, present):
    weights = downstream.mwo_weights(experiment, present)
    optimiser = torch.optim.Adam(model.parameters(), RATE)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(present)).split(BATCH):
            descend(optimiser, (weights[rows] * losses(rows)).mean())


def train_with_mmcl(experiment, model, losses, present):
    mmcl = downstream.MmclSchedule(experiment, model)
    for step in mmcl:
        optimiser = torch.optim.Adam(model.parameters(), RATE)
        for _ in range(max(1, EPOCHS // experiment.mmcl.passes)):
            for rows in torch.randperm(len(present)).split(BATCH):
                descend(optimiser, losses(rows)[:, step].mean() + mmcl.penalty())
        mmcl.anchor(lambda rows, step=step: losses(rows)[:, step], len(present))


def main(experiment):
    """The loss at each step, on the last fifth of the table, which is not trained on."""
    torch.manual_seed(0)
    arrivals, present, labels = read(experiment)
    model, cut = Model([arrival.shape[1] for arrival in arrivals]), len(labels) * 4 // 5

    def losses(rows):
        logits = model([arrival[rows] for arrival in arrivals])
        truth = labels[rows, None].expand_as(logits)
        return nn.functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")

    (train_with_mmcl if experiment.method == "mmcl" else train_with_mwo)(experiment, model, losses, present[:cut])
    return dict(zip(experiment.data.steps, losses(slice(cut, None)).mean(0).tolist(), strict=True))


if __name__ == "__main__":
    for name, loss in main(api.best(sys.argv[1])).items():
        print(f"{name}: {loss:.3f}")
