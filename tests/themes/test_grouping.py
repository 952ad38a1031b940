"""Grouping vectors, and the words of a group, with no encoder."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.preprocessing import normalize

from nearshot.themes.gaps import rank_missed_groups
from nearshot.themes.grouping import GroupTree, _measure_modularity, _measure_silhouette
from nearshot.themes.phrases import PhraseIndex


def blobs(n_groups, size, seed=0):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(n_groups, 64))
    groups = np.arange(n_groups).repeat(size)
    x = centres[groups] + rng.normal(size=(len(groups), 64))
    return normalize(x - x.mean(axis=0)).astype(np.float32), groups, normalize(centres)


@pytest.mark.parametrize("n_groups", [2, 3, 8, 20])
def test_the_number_of_planted_groups_is_found(n_groups):
    x, groups, _ = blobs(n_groups, 30)
    tree = GroupTree(x, np.arange(len(x)))
    assert abs(tree.best_count - n_groups) <= n_groups // 10
    assert adjusted_rand_score(groups, tree.cut(n_groups)) > 0.97


@pytest.mark.parametrize("count", [2, 7, 31, 60])
def test_a_cut_has_as_many_groups_as_were_asked_for(count):
    x, _, _ = blobs(3, 20)
    assert sorted(set(GroupTree(x, np.arange(len(x))).cut(count))) == list(range(count))


@pytest.mark.parametrize("seed", range(3))
def test_the_silhouette_is_scikit_learns(seed):
    x, groups, _ = blobs(4, 10, seed)
    groups[:6] = [4, 1, 2, 3, 1, 1]
    expected = silhouette_score(x, groups, metric="cosine")
    assert _measure_silhouette(x, groups) == pytest.approx(expected, abs=1e-5)


def test_two_triangles_joined_by_an_edge_have_a_modularity_of_five_fourteenths():
    ends = np.array([[0, 0, 1, 3, 3, 4, 2], [1, 2, 2, 4, 5, 5, 3]])
    graph = csr_array((np.ones(7), tuple(ends)), shape=(6, 6))
    assert _measure_modularity(graph + graph.T, np.arange(6) // 3) == pytest.approx(5 / 14)


@pytest.mark.parametrize("hidden", range(5))
def test_only_the_group_without_a_class_is_missed(hidden):
    x, groups, centres = blobs(5, 20)
    assert rank_missed_groups(x, groups, np.delete(centres, hidden, axis=0)) == [hidden]
    assert rank_missed_groups(x, groups, centres) == []


@pytest.mark.parametrize(
    ("texts", "phrase"),
    [
        (
            ["The main gate was shut.", "No light at the main gate!", "main gate, again"],
            "main gate",
        ),
        (["Waiting was long", "Waiting, always"], "waiting"),
        (["I rang the NHS", "NHS is slow"], "NHS"),
        (["停车场太小了", "找不到停车场"], "停车场"),
        (["खाना ठंडा था", "मुझे खाना पसंद"], "खाना"),
        (["Das Essen war kalt", "Zu wenig Essen"], "Essen"),
    ],
)
def test_the_key_phrase_is_whole_in_any_script(texts, phrase):
    index = PhraseIndex(
        [*texts, "something else"], np.eye(len(texts) + 1, dtype=np.float32), is_english=False
    )
    assert index.list_key_phrases(np.arange(len(texts)), 1)[0].text == phrase
