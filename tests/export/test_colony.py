from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pytest

from oddwatch_export.benchmark.paper_oesnn import Settings
from oddwatch_export.benchmark.ranking import topsis, weighted_sum
from oddwatch_export.benchmark.space import SEARCH_SETS, point_of, settings_at
from oddwatch_export.tuning.colony import bee_colony, fitness, random_search


def rastrigin(point):
    x = (point - 0.3) * 10
    return float(np.sum(x**2 + 10 - 10 * np.cos(2 * np.pi * x)))


def test_the_colony_finds_the_lowest_of_many_valleys_where_random_search_does_not():
    search = bee_colony(rastrigin, 4, 6000, sources=10)
    assert search.best == pytest.approx([0.3] * 4, abs=1e-3)
    assert search.convergence[-1] < 0.01 < 1 < random_search(rastrigin, 4, 6000).costs.min()


@pytest.mark.parametrize("evaluations", [1, 24, 25, 137])
def test_it_spends_exactly_its_budget_inside_the_cube(evaluations):
    calls, shares = [], []
    search = bee_colony(lambda point: calls.append(point) or rastrigin(point), 3, evaluations, progress=shares.append)
    assert len(calls) == len(search.costs) == evaluations
    assert 0 <= search.points.min() <= search.points.max() <= 1
    assert shares[-1] == 1


def test_the_seed_decides_the_result_and_the_number_of_threads_does_not():
    alone = bee_colony(rastrigin, 3, 400, seed=5)
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(bee_colony(rastrigin, 3, 400, seed=5, each=pool.map).points, alone.points)
    assert not np.array_equal(bee_colony(rastrigin, 3, 400, seed=6).points, alone.points)


def test_a_warm_start_stands_until_something_beats_it():
    deployed = np.array([0.9, 0.1])
    np.testing.assert_array_equal(bee_colony(lambda point: 0.0, 2, 200, start=[deployed]).best, deployed)
    assert rastrigin(bee_colony(rastrigin, 2, 200, start=[deployed]).best) < rastrigin(deployed)


def test_only_scouts_reach_new_ground_once_the_sources_are_spent():
    def reach(limit):
        together = [np.array([0.5, 0.5])] * 4
        return np.ptp(bee_colony(lambda point: 1.0, 2, 100, sources=4, limit=limit, start=together).points)

    assert reach(limit=1000) == 0
    assert reach(limit=3) > 0.5


def test_fitness_is_equation_12():
    assert fitness(np.array([3.0, 0.0, -1.0, -2.0])).tolist() == [0.25, 1, 2, 3]


@pytest.mark.parametrize("space", SEARCH_SETS.values(), ids=SEARCH_SETS)
def test_every_corner_of_a_search_set_is_valid_and_none_moves_the_seed(space):
    for share in (0, 0.37, 1):
        settings = settings_at(np.full(len(space), share), space, Settings(seed=9))
        assert msgspec.json.decode(msgspec.json.encode(settings), type=Settings).seed == 9
    assert settings_at(point_of(Settings(), space), space, Settings()) == Settings()


def test_topsis_orders_the_papers_sets_as_its_table_12_does():
    cloudwatch = [
        [0.523, 0.674, 0.540, 0.783, 0.508],
        [0.488, 0.715, 0.561, 0.811, 0.526],
        [0.528, 0.673, 0.550, 0.787, 0.517],
    ]
    traffic = [
        [0.541, 0.616, 0.545, 0.776, 0.513],
        [0.620, 0.630, 0.603, 0.790, 0.571],
        [0.632, 0.590, 0.577, 0.772, 0.553],
    ]
    assert np.argsort(-topsis(traffic)).tolist() == [1, 2, 0]
    assert np.argmax(weighted_sum(cloudwatch)) == 1


def test_rankings_by_hand():
    table = [[3, 0, 0], [0, 4, 0], [3, 4, 0], [0, 0, 0]]
    assert weighted_sum(table, [2, 1, 1]).tolist() == [1.5, 1, 2.5, 0]
    assert topsis(table, [3, 1, 1]) == pytest.approx([0.75, 0.25, 1, 0])
    assert topsis([[1, 2], [1, 2]]).tolist() == [1, 1]
