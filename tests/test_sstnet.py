from dataclasses import replace

import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, one_hot

from o3d_picasso import InputError, nn
from o3d_picasso.nn.sstnet import losses as sstnet_losses
from o3d_picasso.nn.sstnet.output import Output, Proposals
from o3d_picasso.nn.sstnet.proposals import CliqueNet, ScoreNet

SMALL = nn.SSTSettings(
    voxel_size=0.1,
    widths=(32, 32),
    blocks=1,
    split_widths=(16,),
    clique_widths=(32,),
    min_proposal_points=5,
)
TERMS = {"semantic", "offset", "direction", "split", "refine", "score"}


def scene(instances, scenes=1, per_superpoint=20):
    """A superpoint for each entry of `instances`, near the others of its instance. -1 is floor."""
    instance = torch.tensor(instances, dtype=torch.long).repeat_interleave(per_superpoint)
    count = len(instance)
    return nn.Batch(
        points=instance[:, None] + 0.3 * torch.rand(count, 3),
        faces=torch.empty(0, 3, dtype=torch.int32),
        sizes=(count // scenes,) * scenes,
        colors=torch.rand(count, 3),
        labels=(instance >= 0).long(),
        instances=instance,
        superpoints=torch.arange(count, dtype=torch.int32) // per_superpoint,
    )


def always(network, label=1, together=True, keep=True):
    """Fixes the verdicts of the semantic branch, the split classifier and CliqueNet."""
    network.semantic_branch[-1].bias.data[label] = 50
    network.split_classifier.layers[-1].bias.data[:] = 500 if together else -500
    if network.clique_net:
        network.clique_net.layers[-1].bias.data[:] = 500 if keep else -500
    return network


def assert_trains(network, batch):
    losses = network.losses(batch)
    sum(losses.values()).backward()
    assert set(losses) == TERMS and all(loss.isfinite() for loss in losses.values())
    assert [
        name
        for name, p in network.named_parameters()
        if p.grad is not None and not p.grad.isfinite().all()
    ] == []
    assert all(buffer.isfinite().all() for buffer in network.buffers())
    return losses


def test_the_backbone_has_the_papers_size():
    network = nn.SSTNet(20)
    weights = [p for part in (network.stem, network.unet) for p in part.parameters() if p.ndim > 1]
    assert sum(p.numel() for p in weights) == 10_951_744
    assert network.split_classifier.layers[0][0][0].in_features == 116


def test_a_paper_size_training_step():
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network = always(nn.SSTNet(3, background=[0])).to(device)
    assert_trains(
        network, scene([0, 0, 1, -1, 2, 2, 2, 3], scenes=2, per_superpoint=100).to(device)
    )
    assert [name for name, p in network.named_parameters() if p.grad is None] == []


def test_a_training_step_on_every_back_end(device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)  # as users have it
    assert_trains(
        always(nn.SSTNet(2, SMALL, [0])).to(device),
        scene([0, 0, 1, -1], scenes=2, per_superpoint=8).to(device),
    )


@pytest.mark.parametrize(
    ("progress", "terms"), [(0, 3), (0.24, 3), (0.25, 5), (0.31, 5), (0.3125, 6)]
)
def test_the_stages(progress, terms):
    assert len(nn.SSTNet(2, SMALL, [0]).losses(scene([0, 1, -1]), progress)) == terms


@pytest.mark.parametrize(
    ("instances", "verdicts", "zero", "sizes"),
    [
        ([0, 1], {"label": 0}, {"split", "refine", "score"}, []),
        ([0], {}, {"split"}, [20]),
        ([0, 0, 1], {"keep": False}, {"score"}, []),
        ([-1, -1], {}, {"offset", "direction"}, [40]),
        ([], {}, TERMS, []),
    ],
    ids=["no foreground", "one superpoint", "no proposals", "no instance", "no points"],
)
def test_empty_stages_give_zero_losses_and_empty_results(instances, verdicts, zero, sizes):
    network, batch = always(nn.SSTNet(2, SMALL, [0]), **verdicts), scene(instances)
    losses = assert_trains(network, batch)
    assert all(losses[name] == 0 for name in zero)
    assert network.eval()(batch).proposals.sizes.tolist() == sizes


def test_an_unlabelled_scene_has_no_semantic_loss():
    batch = scene([-1, -1])
    assert (
        assert_trains(nn.SSTNet(2, SMALL, [0]), replace(batch, labels=batch.labels - 1))["semantic"]
        == 0
    )


@pytest.mark.parametrize(("keep_singletons", "sizes"), [(True, [20] * 3), (False, [])])
def test_an_object_of_one_superpoint_can_be_found(keep_singletons, sizes):
    network = always(
        nn.SSTNet(2, replace(SMALL, keep_singletons=keep_singletons), [0]), together=False
    )
    assert network.eval()(scene([0, 1, 2])).proposals.sizes.tolist() == sizes


def test_proposals_stay_within_their_scene_even_without_the_refiners():
    network = always(nn.SSTNet(2, replace(SMALL, clique_net=False, score_net=False), [0])).eval()
    proposals = network(scene([0, 0, 1, 1], scenes=2)).proposals
    assert proposals.proposal.tolist() == (proposals.points // 40).tolist()
    assert proposals.labels.tolist() == [1, 1] and proposals.confidences.tolist() == pytest.approx(
        [1, 1]
    )


def test_cliquenet_is_a_symmetrically_normalised_graph_convolution():
    network, hub_of = CliqueNet(7, (32, 32)), torch.tensor([0, 2, 2, 1, 2, 0], dtype=torch.int32)
    x = torch.randn(9, 7)
    adjacency = torch.eye(9)
    adjacency[range(6), 6 + hub_of] = adjacency[6 + hub_of, range(6)] = 1
    scale, expected = adjacency.sum(1).rsqrt(), x
    for depth, layer in enumerate(network.layers):
        expected = layer(
            scale[:, None] * adjacency * scale @ (expected.relu() if depth else expected)
        )
    torch.testing.assert_close(network(x[:6], x[6:], hub_of), expected[:6, 0])


def test_scorenet_sees_each_proposal_alone_and_wherever_it_is():
    network = ScoreNet((32, 64), 14, 0.02).eval()
    features, points, proposal = (
        torch.randn(300, 32),
        torch.rand(300, 3),
        torch.randint(3, (300,), dtype=torch.int32),
    )
    points[proposal == 2] = 0.5
    alone = [
        network(features[proposal == p], points[proposal == p] + 4, 0 * proposal[proposal == p], 1)
        for p in range(3)
    ]
    torch.testing.assert_close(
        network(features, points, proposal, 3), torch.cat(alone), atol=1e-3, rtol=0
    )


def test_point_losses_follow_the_formulas():
    batch = scene([0, 0, 1, -1, 4])
    batch.labels[:7], batch.labels[80:] = (
        -1,
        0,
    )  # instance 4 is on a background class, and does not count
    output = Output(torch.randn(100, 3), torch.randn(100, 3), torch.tensor([False, True, True]))
    losses = sstnet_losses.all_losses(output, batch, torch.ones(output.logits.shape[1]))
    a, y = output.logits[7:].softmax(1), one_hot(batch.labels[7:], 3)
    dice = 1 - (2 * (a * y).sum(0) + 1e-5) / ((a * a).sum(0) + y.sum(0) + 1.1e-4)
    torch.testing.assert_close(
        losses["semantic"], cross_entropy(output.logits[7:], batch.labels[7:]) + dice.mean()
    )
    wanted = torch.cat([part.mean(0) - part for part in batch.points[:60].split([40, 20])])
    torch.testing.assert_close(losses["offset"], (output.offsets[:60] - wanted).abs().sum(1).mean())
    torch.testing.assert_close(
        losses["direction"], -torch.cosine_similarity(output.offsets[:60], wanted).mean()
    )


def test_split_and_refinement_targets_are_products_of_soft_labels():
    batch = scene([0, 0])
    batch.instances[15:30] = -1  # the superpoints are 3/4 and 1/2 instance, and the rest none
    output = always(nn.SSTNet(2, SMALL, [0]))(batch)
    grouping = output.grouping
    grouping.split_logits, grouping.clique_logits = (
        torch.tensor([[1.0], [-2]]),
        torch.tensor([0.5, 3]),
    )
    losses = sstnet_losses.all_losses(output, batch, torch.ones(output.logits.shape[1]))
    torch.testing.assert_close(
        losses["split"],
        binary_cross_entropy_with_logits(grouping.split_logits, torch.full((2, 1), 0.5)),
    )
    belongs = torch.tensor([0.75 * 0.625 + 0.25 * 0.375, 0.5])
    torch.testing.assert_close(
        losses["refine"], binary_cross_entropy_with_logits(grouping.clique_logits, belongs)
    )


def test_score_targets_ramp_from_a_quarter_to_three_quarters_iou():
    instances = torch.arange(4).repeat_interleave(10)
    points = torch.tensor([*range(10), 10, 11, *range(20, 26), *range(30, 39)])
    sizes = torch.tensor([10, 2, 6, 9])
    proposals = Proposals(points, torch.repeat_interleave(sizes), sizes, None, None, None)
    assert sstnet_losses.score_targets(proposals, instances, 4).tolist() == pytest.approx(
        [0, 0, 0.7, 1]
    )


def test_a_scan_in_the_wrong_units_is_refused():
    batch = scene([0, 5])
    with pytest.raises(InputError, match="check its units"):
        nn.SSTNet(2, SMALL)(replace(batch, points=1000 * batch.points))
