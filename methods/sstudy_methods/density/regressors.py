"""FlexCode's regressions of every term of a series on the features, done for all terms at once."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.neighbors import NearestNeighbors
from sklearn.tree import DecisionTreeRegressor

from sstudy_methods.density import series
from sstudy_methods.extras import require_extra
from sstudy_methods.inputs import require_count
from sstudy_methods.randomness import draw_seed

_PARENT_SIZES = (1, 12, 25, 50, 100, 200, 400, 800, 1600)


@dataclass(frozen=True, kw_only=True)
class RegressionTask:
    """Rows in random order, of which the first `n_held` validate. `position` is y in [0, 1]."""

    features: np.ndarray
    y: np.ndarray
    position: np.ndarray
    n_held: int
    basis: series.Basis
    n_terms: int
    shrink: bool

    @property
    def held(self) -> slice:
        return slice(self.n_held)

    @property
    def training(self) -> slice:
        return slice(self.n_held, None)

    @cached_property
    def held_terms(self) -> np.ndarray:
        return series.terms(self.basis, self.n_terms, self.position[self.held])

    def term(self, index: int) -> np.ndarray:
        return series.terms(self.basis, index + 1, self.position, first=index)[:, 0]

    def weigh(self, predicted: np.ndarray) -> tuple[np.ndarray, float]:
        """Return a factor for each term predicted on the validation rows, and the score gained."""
        agreement = np.mean(predicted * self.held_terms[:, : predicted.shape[1]], axis=0)
        energy = np.mean(np.square(predicted, dtype=float), axis=0)
        if self.shrink:
            # Terms of like frequency share their least-squares factor, which steadies it.
            block = (2 * np.log2(np.arange(len(energy)) + 2)).astype(int)
            ratios = np.bincount(block, agreement) / np.bincount(block, energy).clip(min=1e-300)
            factors = ratios.clip(0, 1)[block]
        else:
            factors = (2 * agreement > energy).astype(float)
        return factors, float(factors @ (2 * agreement - factors * energy))


class SeriesRegressor(BaseEstimator, ABC):
    """Predicts the coefficients of a series. `most_terms` is FlexCode's default limit for it."""

    most_terms = 500

    @abstractmethod
    def fit(self, problem: RegressionTask, rng: np.random.Generator) -> np.ndarray:
        """Fit, and return the coefficients of the validation rows, predicted without them."""

    @abstractmethod
    def predict(self, features: np.ndarray) -> np.ndarray: ...


class LocalAverage(SeriesRegressor):
    """Averages the terms over similar rows, by way of a fine histogram of their responses."""

    @abstractmethod
    def means(self, features: np.ndarray) -> np.ndarray:
        """Return the average of y itself over the same rows."""

    def _bin(self, problem: RegressionTask) -> None:
        n_bins = max(1024, 8 * problem.n_terms)
        self.bins_ = np.rint(problem.position * (n_bins - 1)).astype(np.int32)
        self.terms_ = series.terms_at_nodes(problem.basis, problem.n_terms, n_bins).T.astype("f")

    def _choose(
        self, problem: RegressionTask, trials: Iterable[tuple[int, np.ndarray]]
    ) -> tuple[int, np.ndarray]:
        """Return the best trial. They come in order of smoothing, so two failures end them."""
        tried: list[tuple[float, int, np.ndarray]] = []
        for setting, predicted in trials:
            tried.append((problem.weigh(predicted)[1], setting, predicted))
            best = max(range(len(tried)), key=lambda index: tried[index][0])
            if len(tried) - best > 2:
                break
        return tried[best][1:]


class Neighbours(LocalAverage):
    """Nearest neighbours: one search serves every term and every candidate for their number."""

    def __init__(self, n_neighbours: Sequence[int] = (2, 4, 8, 16, 32, 64, 128, 256)) -> None:
        self.n_neighbours = n_neighbours

    def fit(self, problem: RegressionTask, rng: np.random.Generator) -> np.ndarray:
        self._bin(problem)
        training = problem.features[problem.training]
        for count in np.ravel(self.n_neighbours):
            require_count("n_neighbours", count)
        counts = np.unique(np.minimum(self.n_neighbours, len(training)))
        nearest = self._index(training).kneighbors(
            problem.features[problem.held], counts[-1], return_distance=False
        )
        trials = ((int(k), self._average(nearest[:, :k] + problem.n_held)) for k in counts)
        self.n_neighbours_, predicted = self._choose(problem, trials)
        self.index_, self.y_ = self._index(problem.features), problem.y
        return predicted

    def predict(self, features: np.ndarray) -> np.ndarray:
        return self._average(self._nearest(features))

    def means(self, features: np.ndarray) -> np.ndarray:
        return self.y_[self._nearest(features)].mean(axis=1)

    def _nearest(self, features: np.ndarray) -> np.ndarray:
        return self.index_.kneighbors(features, self.n_neighbours_, return_distance=False)

    def _index(self, features: np.ndarray) -> NearestNeighbors:
        # A tree beats matrix products in few dimensions only.
        algorithm = "kd_tree" if features.shape[1] <= 8 else "brute"
        return NearestNeighbors(algorithm=algorithm).fit(features)

    def _average(self, nearest: np.ndarray) -> np.ndarray:
        return _averaging(self.bins_[nearest], len(self.terms_)) @ self.terms_


class Forest(LocalAverage):
    """One random forest for all terms, pruned to the depth that suits the validation rows.

    Each tree grows on half the rows and splits on a few random sums of the terms, which costs
    little more than one term and still tells apart any two densities.
    """

    def __init__(self, n_trees: int = 50, max_features: float = 0.6) -> None:
        self.n_trees = n_trees
        self.max_features = max_features

    def fit(self, problem: RegressionTask, rng: np.random.Generator) -> np.ndarray:
        require_count("n_trees", self.n_trees)
        self._bin(problem)
        features = problem.features.astype(np.float32)
        self.trees_ = [self._grow(features, problem.n_held, rng) for _ in range(self.n_trees)]
        leaves = self._leaves(features)

        def trial(parent_size: int) -> tuple[int, np.ndarray]:
            self._fill(parent_size, leaves[problem.training], self.bins_[problem.training])
            return parent_size, self._average(leaves[problem.held])

        self.parent_size_, predicted = self._choose(problem, map(trial, _PARENT_SIZES))
        self._fill(self.parent_size_, leaves, self.bins_)
        groups = self.groups_[leaves].ravel()
        totals = np.bincount(groups, problem.y.repeat(self.n_trees))
        self.leaf_means_ = totals / np.bincount(groups).clip(min=1)
        return predicted

    def predict(self, features: np.ndarray) -> np.ndarray:
        return self._average(self._leaves(features.astype(np.float32)))

    def means(self, features: np.ndarray) -> np.ndarray:
        leaves = self._leaves(features.astype(np.float32))
        return self.leaf_means_[self.groups_[leaves]].mean(axis=1)

    def _grow(self, features: np.ndarray, n_held: int, rng: np.random.Generator) -> Any:
        n_training = len(features) - n_held
        rows = n_held + rng.choice(n_training, math.ceil(n_training / 2), replace=False)
        damping = np.arange(1, self.terms_.shape[1] + 1)[:, None] ** -0.75
        sums = self.terms_ @ (damping * rng.normal(size=(len(damping), 4)))
        tree = DecisionTreeRegressor(
            min_samples_leaf=2, max_features=self.max_features, random_state=draw_seed(rng)
        )
        return tree.fit(features[rows], sums[self.bins_[rows]]).tree_

    def _leaves(self, features: np.ndarray) -> np.ndarray:
        """Return each row's leaf in each tree, with the nodes numbered through the forest."""
        leaves = np.column_stack([tree.apply(features).astype(np.int32) for tree in self.trees_])
        return leaves + self._roots()

    def _roots(self) -> np.ndarray:
        return np.cumsum([0] + [tree.node_count for tree in self.trees_[:-1]], dtype=np.int32)

    def _fill(self, parent_size: int, leaves: np.ndarray, bins: np.ndarray) -> None:
        """Undo the splits of nodes under `parent_size` rows, and count `bins` in each new leaf."""
        starts = []
        for tree in self.trees_:
            is_split = (tree.children_left >= 0) & (tree.n_node_samples >= parent_size)
            is_start = np.zeros(tree.node_count, dtype=bool)
            is_start[[0]] = is_start[tree.children_right[is_split]] = True
            starts.append(is_start)
        # Nodes are numbered depth first, so a new leaf begins at each root and kept right child.
        self.groups_ = np.concatenate(starts).cumsum(dtype=np.int32) - 1
        order = np.argsort(bins, kind="stable")
        by_bin = np.searchsorted(bins[order], np.arange(len(self.terms_) + 1)) * leaves.shape[1]
        groups = self.groups_[leaves[order]].ravel()
        shares = (1 / np.bincount(groups).clip(min=1)).astype(np.float32)[groups]
        shape = (self.groups_[-1] + 1, len(self.terms_))
        self.histograms_ = sparse.csc_array((shares, groups, by_bin), shape=shape).tocsr()
        self.histograms_.sum_duplicates()

    def _average(self, leaves: np.ndarray) -> np.ndarray:
        chosen = _averaging(self.groups_[leaves], self.histograms_.shape[0])
        return (chosen @ self.histograms_).toarray() @ self.terms_


class Boosting(SeriesRegressor):
    """XGBoost for each term, given a boosted prediction of y as one more feature.

    Much of every term is a function of that prediction, so a few rounds do. Each term stops on
    the validation rows, and terms are added until several in a row are of no use.
    """

    most_terms = 100

    def __init__(self, max_depth: int = 4, rate: float = 0.3) -> None:
        self.max_depth = max_depth
        self.rate = rate

    def fit(self, problem: RegressionTask, rng: np.random.Generator) -> np.ndarray:
        require_extra("xgboost", "FlexCode with boosting")
        features, y, held = problem.features, problem.position, problem.held
        # The training rows' predictions come from models that never saw them, like a new row's.
        fold = np.arange(len(y)) % 3
        fold[held] = -1
        guide = np.empty(len(y))
        self.guides_ = []
        for index in range(3):
            rows = (fold >= 0) & (fold != index)
            data = _matrices(features[rows], features[held])
            self.guides_.append(self._boost(data, y[rows], y[held], depth=6, patience=10))
            guide[fold == index] = self.guides_[-1].inplace_predict(features[fold == index])
        extended = self._extend(features[held])
        data = _matrices(np.column_stack([features, guide])[problem.training], extended)
        predicted: list[np.ndarray] = []
        self.boosters_, n_useless = [], 0
        while len(predicted) < problem.n_terms and n_useless < 4:
            term = problem.term(len(predicted))
            booster = self._boost(data, term[problem.training], term[held], self.max_depth, 2)
            self.boosters_.append(booster)
            predicted.append(booster.predict(data[1]))
            gains = predicted[-1] * (2 * term[held] - predicted[-1])
            n_useless = 0 if gains.mean() > gains.std() / math.sqrt(len(gains)) else n_useless + 1
        return np.column_stack(predicted)

    def predict(self, features: np.ndarray) -> np.ndarray:
        extended = self._extend(features)
        return np.column_stack([booster.inplace_predict(extended) for booster in self.boosters_])

    def _extend(self, features: np.ndarray) -> np.ndarray:
        guide = np.mean([booster.inplace_predict(features) for booster in self.guides_], axis=0)
        return np.column_stack([features, guide]).astype(np.float32)

    def _boost(
        self, data: Any, y: np.ndarray, held_y: np.ndarray, depth: int, patience: int
    ) -> Any:
        import xgboost

        data[0].set_label(y)
        data[1].set_label(held_y)
        stopping = xgboost.callback.EarlyStopping(
            rounds=patience, min_delta=1e-3 * float(held_y.std()) / patience, save_best=True
        )
        return xgboost.train(
            {"max_depth": depth, "eta": self.rate, "min_child_weight": 10},
            data[0],
            num_boost_round=500,
            evals=[(data[1], "validation")],
            callbacks=[stopping],
            verbose_eval=False,
        )


class TermByTerm(SeriesRegressor):
    """A clone of any scikit-learn regressor for each term."""

    most_terms = 30

    def __init__(self, regressor: Any) -> None:
        self.regressor = regressor

    def fit(self, problem: RegressionTask, rng: np.random.Generator) -> np.ndarray:
        unseeded = [
            name
            for name, value in self.regressor.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        self.regressors_ = [
            clone(self.regressor)
            .set_params(**dict.fromkeys(unseeded, draw_seed(rng)))
            .fit(problem.features[problem.training], problem.term(index)[problem.training])
            for index in range(problem.n_terms)
        ]
        return self.predict(problem.features[problem.held])

    def predict(self, features: np.ndarray) -> np.ndarray:
        return np.column_stack([regressor.predict(features) for regressor in self.regressors_])


def _averaging(columns: np.ndarray, n_columns: int) -> sparse.csr_array:
    """Return the matrix that averages, for each row of `columns`, the entries that it names."""
    n_rows, width = columns.shape
    weights = np.full(columns.size, 1 / width, dtype=np.float32)
    starts = np.arange(0, columns.size + 1, width, dtype=np.int32)
    return sparse.csr_array((weights, columns.ravel(), starts), shape=(n_rows, n_columns))


def _matrices(training: np.ndarray, held: np.ndarray) -> tuple[Any, Any]:
    import xgboost

    return xgboost.QuantileDMatrix(training), xgboost.DMatrix(held)
