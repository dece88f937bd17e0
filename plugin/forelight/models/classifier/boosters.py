"""XGBoost and LightGBM, fitted and then turned into Forelight's own tree arrays."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forelight.models.classifier.features import Matrix
from forelight.models.trees import Nodes, TreeEnsemble

ROUNDS = 100
LEARNING_RATE = 0.1
FEATURE_SHARE = 0.3


class _Node(NamedTuple):
    children: Sequence[Any] = ()
    feature: int = 0
    threshold: float = 0.0
    missing_right: bool = False
    value: float = 0.0


def feature_share(features: Matrix) -> float:
    """Each tree sees a part of the features, but not so small a part that a narrow table's never meet."""
    return min(1.0, max(FEATURE_SHARE, 6 / features.shape[1]))


def leaf_size(labels: NDArray[np.intp]) -> int:
    return int(np.clip(len(labels) // 50, 2, 10))


def fit_xgboost(features: Matrix, labels: NDArray[np.intp], seed: int) -> TreeEnsemble:
    import xgboost

    settings = {
        "objective": "multi:softprob",
        "num_class": labels.max() + 1,
        "base_score": 0,
        "max_depth": 4,
        "eta": 2 * LEARNING_RATE,
        "colsample_bytree": feature_share(features),
        "min_child_weight": 0.2,
        "nthread": 1,
        "seed": seed,
    }
    booster = xgboost.train(settings, xgboost.DMatrix(features, labels, nthread=1), ROUNDS)
    return from_xgboost(booster)


def fit_lightgbm(features: Matrix, labels: NDArray[np.intp], seed: int) -> TreeEnsemble:
    import lightgbm

    settings = {
        "objective": "multiclass",
        "num_class": labels.max() + 1,
        "num_leaves": 8,
        "learning_rate": LEARNING_RATE,
        "feature_fraction": feature_share(features),
        "min_data_in_leaf": leaf_size(labels),
        "num_threads": 1,
        "force_col_wise": True,
        "verbose": -1,
        "seed": seed,
    }
    return from_lightgbm(lightgbm.train(settings, lightgbm.Dataset(features, labels), ROUNDS))


def from_xgboost(booster: Any) -> TreeEnsemble:
    """From a `multi:softprob` booster whose classes start from one base score."""
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    trees = [(0, partial(_xgboost_node, tree)) for tree in model["trees"]]
    return _ensemble(trees, max(model["tree_info"]) + 1, booster.num_features(), single_precision=True)


def from_lightgbm(booster: Any) -> TreeEnsemble:
    """From a `multiclass` booster."""
    model = booster.dump_model()
    trees = [(tree["tree_structure"], _lightgbm_node) for tree in model["tree_info"]]
    return _ensemble(trees, model["num_class"], booster.num_feature(), single_precision=False)


def _xgboost_node(tree: dict[str, Any], node: int) -> _Node:
    condition = tree["split_conditions"][node]
    if tree["left_children"][node] < 0:
        return _Node(value=condition)
    # XGBoost sends a value equal to the condition right, so the threshold is the number just below.
    threshold = float(np.nextafter(np.float32(condition), np.float32(-np.inf)))
    children = tree["left_children"][node], tree["right_children"][node]
    return _Node(children, tree["split_indices"][node], threshold, not tree["default_left"][node])


def _lightgbm_node(node: dict[str, Any]) -> _Node:
    if "leaf_value" in node:
        return _Node(value=node["leaf_value"])
    # Where training saw no gap, LightGBM reads one as zero.
    missing_right = not node["default_left"] if node["missing_type"] == "NaN" else node["threshold"] < 0
    return _Node((node["left_child"], node["right_child"]), node["split_feature"], node["threshold"], missing_right)


def _ensemble(
    trees: Sequence[tuple[Any, Callable[[Any], _Node]]], classes: int, n_features: int, single_precision: bool
) -> TreeEnsemble:
    nodes: list[_Node] = []
    roots, left = [], []
    for root, read in trees:
        roots.append(len(nodes))
        queue = [root]
        for waiting in queue:
            node = read(waiting)
            left.append(roots[-1] + len(queue) if node.children else len(nodes))
            queue.extend(node.children)
            nodes.append(node)
    _, feature, threshold, missing_right, value = zip(*nodes, strict=True)
    arrays = Nodes(
        np.array(left, np.int32),
        np.array(feature, np.int32),
        np.array(threshold, np.float64),
        np.array(missing_right, np.bool_),
        np.ones(len(nodes), np.float32),
        np.array(value, np.float64)[:, None],
    )
    return TreeEnsemble(arrays, np.array(roots), np.zeros(classes), n_features, "softmax", single_precision)
