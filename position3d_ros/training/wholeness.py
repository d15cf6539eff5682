"""This command fits the weights of wholeness to labelled scenes, and prints them as `calibration.json` holds them."""

import json
from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit
from tqdm import tqdm

from position3d_ros.calibration import OpenCalibration, WholenessWeights
from position3d_ros.data.benchmarks import Benchmark
from position3d_ros.evaluation.cloud_forms import in_form
from position3d_ros.evaluation.scores import forms_of, part_of
from position3d_ros.geometry.masks import Masks
from position3d_ros.models.open.parts import OpenParts
from position3d_ros.models.runs import SHIPPED_FOLDER, read_calibration, read_parts
from position3d_ros.segmentation.candidates import CloudView
from position3d_ros.segmentation.wholeness import wholeness_features
from position3d_ros.stopwatch import Stopwatch

_NOT_WHOLE, _WHOLE = 0.4, 0.8  # IoUs with a labelled object
_RELATED, _UNRELATED_WEIGHT = (
    0.4,
    0.15,
)  # a candidate that shares less with the labelled objects may be an unlabelled one
_PENALTY = 0.3  # on the squares of the weights


def fit_wholeness(features: np.ndarray, ious: np.ndarray, weights: np.ndarray) -> WholenessWeights:
    """Fit a logistic regression to candidates [C], each with its best IoU with a labelled object."""
    whole = ((ious - _NOT_WHOLE) / (_WHOLE - _NOT_WHOLE)).clip(0, 1)

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        logits = features @ values
        gradient = features.T @ (weights * (expit(logits) - whole)) + 2 * _PENALTY * values
        return weights @ (np.logaddexp(0, logits) - whole * logits) + _PENALTY * values @ values, gradient

    return WholenessWeights(*minimize(loss, np.zeros(features.shape[1]), jac=True).x.round(2).tolist())


def labelled_candidates(run: Path, folders: list[Path]) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield the arguments of `fit_wholeness` for each development scene, in each form but "shuffled"."""
    pool = read_parts(run, OpenParts).load_pool(run, torch.device("cpu"), with_images=True)
    calibration = read_calibration(run, OpenCalibration)
    for benchmark in map(Benchmark, folders):
        names = [name for name in benchmark.names if part_of(benchmark.names, name) == "development"]
        for name in tqdm(names, benchmark.folder.name):
            for form in (form for form in forms_of(benchmark) if form != "shuffled"):
                scene = in_form(benchmark.scene(name), form)[0]
                lead = pool.propose(CloudView.of(scene.cloud, scene.frames), calibration.cuts, Stopwatch())
                if (candidates := pool.widen(lead, calibration, Stopwatch())).evidence:
                    instance = np.where(scene.cloud.valid(), scene.instance.ravel(), -1)
                    masks, things = candidates.masks, Masks.from_labels(instance, max(instance.max(), 0) + 1)
                    shared = masks.shared_with(things)
                    ious = (shared / (masks.sizes[:, None] + things.sizes - shared)).max(1)
                    related = np.maximum(shared.sum(1) / masks.sizes, (shared / things.sizes.clip(1)).max(1)) > _RELATED
                    yield wholeness_features(candidates), ious, np.where(related, 1, _UNRELATED_WEIGHT)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", help="folders that `position3d evaluate` reads")
    parser.add_argument("--run", type=Path, default=SHIPPED_FOLDER)
    options = parser.parse_args()
    if not (scenes := list(labelled_candidates(options.run, options.data))):
        parser.error("the image segmenter found nothing in these scenes; they need colour")
    print(json.dumps({"wholeness": asdict(fit_wholeness(*map(np.concatenate, zip(*scenes, strict=True))))}, indent=2))


if __name__ == "__main__":
    main()
