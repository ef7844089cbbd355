"""What each of three ranks checks: its gradients are those of one process that has all the rows."""

import copy

import pytest
import torch
import torch.distributed as dist

import xmsa
from xmsa.distributed import all_reduce

SPLITS = [(9, 30, 1), (0, 15, 25), (0, 40, 0)]


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(sum(shape)))


def assert_close(actual, wanted, tolerance=1e-9):
    torch.testing.assert_close(actual, wanted, rtol=tolerance, atol=tolerance)


def plain_zca(x):
    values, vectors = torch.linalg.eigh(x.T.cov())
    return (x - x.mean(dim=0)) @ (vectors / values.sqrt() @ vectors.T)


def check_training_step(rank):
    torch.manual_seed(0)
    x, target, alone = normal(40, 6), normal(40, 4), torch.nn.Linear(6, 4).double()
    model = torch.nn.parallel.DistributedDataParallel(copy.deepcopy(alone))
    (plain_zca(alone(x).tanh()) - target).pow(4).mean().backward()
    for sizes in SPLITS:
        model.zero_grad()
        z = xmsa.nn.whiten(model(x.split(sizes)[rank]).tanh(), group=dist.group.WORLD)
        ((z - target.split(sizes)[rank]).pow(4).sum() * 3 / target.numel()).backward()
        for ours, wanted in zip(model.parameters(), alone.parameters(), strict=True):
            assert_close(ours.grad, wanted.grad)


def check_hard_tables(rank):
    """Each rank's share of the values and gradients of `whiten` without a group."""
    tables = {name: normal(40, 4) for name in ("constant on one rank", "dead", "dependent", "offset")}
    tables["constant on one rank"][:9, 1] = 0
    tables["constant on one rank"][:9, 2] = torch.tensor([0.3, 0.1 + 0.2, 0.3] * 3, dtype=torch.float64)
    tables["dead"][:, 2] = 0
    tables["dependent"][:, 3] = tables["dependent"][:, :2].sum(dim=1)
    tables["offset"] += 1e4
    tables |= {"wide": normal(40, 50), "float32": normal(40, 4).float(), "tokens": normal(40, 2, 4)}
    for name, x in tables.items():
        for sizes, standardize in zip(SPLITS[:2], (False, True), strict=True):
            own = x.split(sizes)[rank].clone().requires_grad_()
            whole = x.clone().requires_grad_()
            ours = xmsa.nn.whiten(own, standardize=standardize, group=dist.group.WORLD)
            wanted = xmsa.nn.whiten(whole, standardize=standardize)
            for z in (ours, wanted):
                z.pow(3).sum().backward()
            tolerance = 1e-4 if name == "float32" else 1e-8
            assert_close({name: ours}, {name: wanted.split(sizes)[rank]}, tolerance)
            assert_close({name: own.grad}, {name: whole.grad.split(sizes)[rank]}, tolerance)


def check_shrinkage_and_stacks(rank):
    cases = [
        (normal(40, 4).cumsum(dim=1), {"shrinkage": 0.2}),
        (normal(40, 50).cumsum(dim=1), {"shrinkage": "ledoit-wolf"}),
        (normal(2, 40, 4).cumsum(dim=2), {"shrinkage": "ledoit-wolf", "standardize": True, "batch_dims": 1}),
    ]
    for x, options in cases:
        whole = x.clone().requires_grad_()
        wanted = xmsa.nn.whiten(whole, **options)
        wanted.pow(3).sum().backward()
        for sizes in SPLITS[:2]:
            own = x.split(sizes, dim=-2)[rank].clone().requires_grad_()
            ours = xmsa.nn.whiten(own, group=dist.group.WORLD, **options)
            ours.pow(3).sum().backward()
            assert_close(ours, wanted.split(sizes, dim=-2)[rank])
            assert_close(own.grad, whole.grad.split(sizes, dim=-2)[rank])
    with pytest.raises(ValueError, match="batch dimensions are"):
        xmsa.nn.whiten(normal(1 + rank, 5, 2), batch_dims=1, group=dist.group.WORLD)


def loss_of(total, rank):
    """Each rank has a loss of its own."""
    parts = (total.corr.pow(3), total.mean * total.std, xmsa.pca(total, 2).eigenvalues.log())
    return parts[rank].sum()


def check_other_losses(rank):
    gaps = normal(40, 4)
    gaps[20::7, 0] = torch.nan
    cases = [
        (normal(40, 4), xmsa.moments),
        (normal(40, 4), lambda x: xmsa.moments(x[:, 1:], weights=x[:, 0].exp())),
        (gaps, lambda x: xmsa.moments(x, missing="pairwise")),
    ]
    for x, measure in cases:
        whole = x.clone().requires_grad_()
        sum(loss_of(measure(whole), k) for k in range(3)).backward()
        for sizes in SPLITS:
            own = x.split(sizes)[rank].clone().requires_grad_()
            loss = loss_of(all_reduce(measure(own) if len(own) else own), rank)
            assert_close(torch.autograd.grad(loss, own)[0], whole.grad.split(sizes)[rank])


def check_second_derivatives(rank):
    whole = normal(40, 4).requires_grad_()
    own = whole.detach().split(SPLITS[0])[rank].requires_grad_()
    losses = [3 * whole.T.cov().pow(3).sum(), all_reduce(xmsa.moments(own)).cov.pow(3).sum()]
    for loss, x in zip(losses, (whole, own), strict=True):
        torch.autograd.grad(loss, x, create_graph=True)[0].square().sum().backward()
    assert_close(own.grad, whole.grad.split(SPLITS[0])[rank])


def check_a_rank_that_passes_none(rank):
    whole = normal(40, 4).requires_grad_()
    own = whole.detach().split(SPLITS[1])[rank].requires_grad_()
    total = all_reduce(xmsa.moments(own) if rank else None)
    if rank:
        (rank * total.cov.square().sum()).backward()
        (3 * whole.T.cov().square().sum()).backward()
        assert_close(own.grad, whole.grad.split(SPLITS[1])[rank])


def check_errors_reach_all(rank):
    x = normal(5, 2)
    with pytest.raises(ValueError, match=r"On rank 1: .*row 0, column 0"):
        xmsa.nn.whiten(x * torch.nan if rank == 1 else x, group=dist.group.WORLD)
    with pytest.raises(ValueError, match="No rank has any rows"):
        xmsa.nn.whiten(x[:0], group=dist.group.WORLD)


def check_all(rank):
    check_training_step(rank)
    check_other_losses(rank)
    check_second_derivatives(rank)
    check_a_rank_that_passes_none(rank)
    check_errors_reach_all(rank)
    check_hard_tables(rank)
    check_shrinkage_and_stacks(rank)
