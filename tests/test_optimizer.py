import copy

import numpy as np
import pytest
import torch

from o3d_picasso.nn.losses import iou_loss
from o3d_picasso.training.muon import Muon, orthogonalised
from o3d_picasso.training.optimizer import rate_factor
from o3d_picasso.training.settings import TrainingSettings


def test_orthogonalising_keeps_the_singular_vectors_and_evens_the_values():
    shapes = (32, 200), (96, 24), (50, 32), (24, 24)
    parts = [torch.linalg.svd(torch.randn(shape), full_matrices=False) for shape in shapes]
    matrices = [u * torch.linspace(0.2, 5, len(v)) @ v * len(u) for u, _, v in parts]
    for (u, _, v), matrix in zip(parts, orthogonalised(matrices), strict=True):
        values = u.T @ matrix @ v.T
        assert 0.65 < values.diagonal().min() <= values.diagonal().max() < 1.25
        assert (values - values.diagonal().diag()).abs().max() < 1e-2


def test_muon_agrees_with_pytorchs_and_continues_exactly():
    def train(network, optimizers, steps):
        for step in steps:
            x = torch.randn(99, 32, generator=torch.Generator().manual_seed(step))
            network.zero_grad()
            (network(x).square() + x[:, :1] * network(x)).sum().backward()
            for optimizer in optimizers:
                optimizer.step()

    ours = torch.nn.Linear(32, 48)
    theirs, start = copy.deepcopy(ours), ours.weight.detach().clone()
    muon = Muon(ours.parameters(), 0.01, weight_decay=0.1, fused=True)
    train(ours, [muon], range(3))
    peers = [
        torch.optim.Muon([theirs.weight], 0.01, 0.1, 0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([theirs.bias], 0.01, weight_decay=0.1),
    ]
    train(theirs, peers, range(3))
    assert (ours.weight - theirs.weight).norm() < 0.1 * (ours.weight - start).norm()
    torch.testing.assert_close(ours.bias, theirs.bias, atol=1e-3, rtol=0)

    twin = copy.deepcopy(ours)
    resumed = Muon(twin.parameters(), 0.01, weight_decay=0.1, fused=True)
    resumed.load_state_dict(copy.deepcopy(muon.state_dict()))
    train(ours, [muon], [3, 4])
    train(twin, [resumed], [3, 4])
    assert torch.equal(ours.weight, twin.weight)


def test_the_rate_warms_up_and_falls_with_each_step_or_each_epoch():
    linear = TrainingSettings(max_epoch=10, schedule="linear", warmup=0.1)
    factors = [rate_factor(linear, epochs) for epochs in (0, 0.5, 1, 5.5, 10)]
    assert factors == pytest.approx([0.02, 0.52 * 0.95, 0.9, 0.45, 0])
    assert rate_factor(TrainingSettings(max_epoch=10), 5.9) == pytest.approx(0.5)


def test_the_iou_loss_of_certain_answers_is_one_minus_their_miou():
    truth, answers = torch.randint(-1, 3, (30_000,)), torch.randint(4, (30_000,))
    answers = answers.where(torch.rand(30_000) < 0.5, truth.clamp(min=0))
    pairs = [((truth == c), (answers == c) & (truth >= 0)) for c in range(3)]
    miou = np.mean([(a & b).sum() / (a | b).sum() for a, b in pairs])
    assert iou_loss(50 * torch.eye(4)[answers], truth) == pytest.approx(1 - miou, abs=1e-3)
