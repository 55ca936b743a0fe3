"""Each loss against a direct reading of its equation, one row at a time."""

import math

import numpy as np
import pytest
import torch

from manivid3d_policy.learning import losses
from manivid3d_policy.settings import LossSettings

TAU = 0.1


def unit_rows(seed, rows=6):
    values = np.random.default_rng(seed).normal(size=(rows, 5))
    return values / np.linalg.norm(values, axis=1, keepdims=True)


def info_nce(query, positive, negatives):  # Eq. 1
    wanted = math.exp(query @ positive / TAU)
    return -math.log(wanted / (wanted + sum(math.exp(query @ k / TAU) for k in negatives)))


def equation_2(ref, rand):
    return np.mean([info_nce(ref[k], rand[k], np.delete(rand, k, 0)) for k in range(len(ref))])


def equation_3(ref, rand):
    return np.mean([info_nce(ref[k], ref[k - 1], rand) for k in range(len(ref))])


def equation_4(inv_ref, dep_ref, inv_rand, dep_rand):
    rows = zip(inv_ref, dep_ref, inv_rand, dep_rand, strict=True)
    return np.mean([(abs(a @ b) + abs(c @ d)) / 2 for a, b, c, d in rows])


@pytest.mark.parametrize("seed", range(5))
def test_the_objective_and_its_terms_are_equations_2_to_5(seed):
    inv_ref, inv_rand, dep_ref, dep_rand = (unit_rows(4 * seed + i) for i in range(4))
    lengths = np.random.default_rng(seed).uniform(0.1, 9, (12, 1))  # which must not matter
    heads = [
        torch.tensor(lengths * np.vstack(views))
        for views in ((inv_ref, inv_rand), (dep_ref, dep_rand))
    ]
    settings = LossSettings(start=0.2, ramp=0.4, orthogonality=0.7)
    total, terms = losses.disentanglement_loss(*heads, 0.3, settings)
    inv, dep = equation_2(inv_ref, inv_rand), equation_3(dep_ref, dep_rand)
    orth = equation_4(inv_ref, dep_ref, inv_rand, dep_rand)
    assert [term.item() for term in terms.values()] == pytest.approx([inv, dep, orth])
    assert total.item() == pytest.approx(inv + 0.25 * (dep + 0.7 * orth))


def test_beta_is_equation_6():
    settings = LossSettings(start=0.2, ramp=0.1)
    ramp = [losses.beta(t, settings) for t in (0, 0.2, 0.25, 0.3, 1)]
    assert ramp == pytest.approx([0, 0, 0.5, 1, 1])
    assert losses.beta(0, LossSettings(beta_min=10, beta_max=10)) == 10
