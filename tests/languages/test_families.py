import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import fslm
from fslm.languages.families.random_dpfsa import RandomDPFSA

sizes = st.sampled_from([2, 4, 8, 16, 32])


def test_the_papers_grid_has_80_cells():
    assert RandomDPFSA(replicates=1).count() == 80
    assert len({spec.name for spec in RandomDPFSA().specs(0)}) == 6_480


@given(sizes, sizes, st.integers(0, 99))
def test_ranks_share_a_topology_and_cut_one_matrix(states, symbols, seed):
    low, high = (fslm.random_dpfsa(states, symbols, rank, seed=seed) for rank in (1, 2))
    assert low.deterministic
    assert (low.arcs.target == high.arcs.target).all()
    assert [fslm.inspect(automaton)["rank"] for automaton in (low, high)] == [1, 2]
    # The best rank-one part is orthogonal to what the next rank adds.
    assert np.sum(low.logits * (high.logits - low.logits)) == pytest.approx(0, abs=1e-8)
    np.testing.assert_allclose(high.emissions, special.softmax(high.logits, axis=0).T)


def test_logits_have_variance_four():
    logits = fslm.random_dpfsa(50, 400).logits
    assert logits.var() == pytest.approx(4, abs=4 * 4 * np.sqrt(2 / logits.size))


@given(st.integers(1, 4), st.integers(0, 99))
def test_nondeterminism_splits_arcs_and_changes_nothing_else(degree, seed):
    base = fslm.random_dpfsa(4, 3, seed=seed)
    split = fslm.random_pfsa(4, 3, nondeterminism=degree, seed=seed)
    assert len(split.arcs.weight) == 4 * 3 * degree
    assert split.deterministic == (degree == 1)
    np.testing.assert_allclose(split.emissions, base.emissions)
    assert set(zip(*base.arcs[:3], strict=True)) <= set(zip(*split.arcs[:3], strict=True))
