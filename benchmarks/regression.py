"""Self-tuning kernel ridge regression and heat kernels, against peers and at scale."""

import warnings

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_friedman1
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.measurement import ResultRow, load_real_dataset, measure_time, run_in_subprocess
from grabmdm_core import DiffusionKernelRidge
from grabmdm_core.studies import circles, heat, semitorus, semitorus_surface

ALPHAS, GAMMAS = np.logspace(-8, 0, 9), np.logspace(-3, 1, 9)


def _simulate_friedman(sample_count):
    x, truth = make_friedman1(sample_count + 4000, 6, random_state=1)
    return (
        x[:sample_count],
        truth[:sample_count] + np.random.default_rng(1).normal(size=sample_count),
        x[sample_count:],
        truth[sample_count:],
    )


def _simulate_semitorus(sample_count):
    angles = semitorus_surface.sample_angles(sample_count + 4000, rng := np.random.default_rng(1))
    x = semitorus_surface.embed_angles(*angles)
    truth = semitorus_surface.evaluate_target("ambient", "high", *angles)
    return (
        x[:sample_count],
        truth[:sample_count] + 0.05 * rng.normal(size=sample_count),
        x[sample_count:],
        truth[sample_count:],
    )


def _wrap_with_scaling(model):
    return TransformedTargetRegressor(
        make_pipeline(StandardScaler(), model), transformer=StandardScaler()
    )


def _build_grid_search(feature_count):
    grid = {"alpha": ALPHAS, "gamma": GAMMAS * 3 / feature_count}
    return _wrap_with_scaling(
        GridSearchCV(
            KernelRidge(kernel="rbf"),
            grid,
            cv=KFold(5, shuffle=True, random_state=0),
            scoring="neg_mean_squared_error",
        )
    )


def _predict_with_himalaya(x, y, x_test):
    """Loop over the bandwidths only, because himalaya searches all ridge penalties at once."""
    from himalaya.kernel_ridge import KernelRidgeCV

    scaler = StandardScaler().fit(x)
    models = [
        KernelRidgeCV(ALPHAS, "rbf", {"gamma": gamma * 3 / x.shape[1]}, cv=5).fit(
            scaler.transform(x), y - y.mean()
        )
        for gamma in GAMMAS
    ]
    return (
        max(models, key=lambda model: model.cv_scores_[0]).predict(scaler.transform(x_test))
        + y.mean()
    )


def _compare_with_peers(name, sample_count, x, y, x_test, truth):
    runs = [
        measure_time(lambda: DiffusionKernelRidge().fit(x, y).predict(x_test)),
        measure_time(lambda: _build_grid_search(x.shape[1]).fit(x, y).predict(x_test)),
        measure_time(lambda: _predict_with_himalaya(x, y, x_test)),
    ]
    seconds = [duration for duration, _ in runs]
    errors = [root_mean_squared_error(truth, predicted) for _, predicted in runs]
    yield ResultRow(
        f"{name}, N = {sample_count:,}: "
        f"{seconds[0]:.2g} s against the grid search's {seconds[1]:.3g} s",
        seconds[1] / seconds[0],
        "times faster",
        minimum=5,
    )
    yield ResultRow(
        f"{name}, N = {sample_count:,}: against himalaya's {seconds[2]:.3g} s "
        f"(test error {errors[2]:.3g})",
        seconds[2] / seconds[0],
        "times faster",
    )
    yield ResultRow(
        f"{name}, N = {sample_count:,}: "
        f"test error {errors[0]:.3g} against the grid search's {errors[1]:.3g}",
        errors[0] / errors[1],
        "times",
        maximum=1,
    )


def _measure_large_regression(sample_count):
    x, y, x_test, truth = _simulate_friedman(sample_count)
    return measure_time(
        lambda: root_mean_squared_error(truth, DiffusionKernelRidge().fit(x, y).predict(x_test))
    )


def _measure_torus_heat_kernel(sample_count):
    return measure_time(
        lambda: heat.run_heat_convergence_study("torus", (sample_count,), (4,), 1, n_targets=4096)[
            "error"
        ].max()
    )


def _score_real_dataset(name, data):
    x, y = next(iter(data.views.values())).to_numpy(), data.metadata["label"].to_numpy()
    splits = [KFold(5, shuffle=True, random_state=seed) for seed in range(1 if len(y) > 500 else 5)]
    diffusion_error, grid_search_error = (
        np.mean(
            [
                root_mean_squared_error(y, cross_val_predict(model, x, y, cv=split, n_jobs=-1))
                for split in splits
            ]
        )
        for model in (DiffusionKernelRidge(), _build_grid_search(x.shape[1]))
    )
    return ResultRow(
        f"{name}: "
        f"held-out error {diffusion_error:.3g} against the grid search's {grid_search_error:.3g}",
        diffusion_error / grid_search_error,
        "times",
        maximum=1.05,
    )


def run_benchmark(data_directory):
    warnings.simplefilter("ignore")
    if data_directory:
        yield from (
            _score_real_dataset(name, load_real_dataset(data_directory / name))
            for name in ("concrete", "corn_nir")
        )
    semicircle_errors = (
        circles.run_semicircle_study(1024, 12, 2).groupby(["s", "kernel"])["error"].median()
    )
    yield ResultRow(
        "semicircle, Neumann labels: the Gaussian's error over the diffusion kernel's",
        semicircle_errors[0, "Gaussian"] / semicircle_errors[0, "diffusion"],
        minimum=30,
    )
    errors = (
        semitorus.run_semitorus_study(sizes=(2048,), trials=3, thorough=True)
        .groupby("kernel")["error"]
        .median()
    )
    yield ResultRow(
        "semi-torus, medium ambient target, N = 2,048: the same",
        errors["Gaussian"] / errors["diffusion"],
        minimum=2,
    )
    (seconds, error), peak_mb = run_in_subprocess(_measure_large_regression, 100_000)
    yield ResultRow(f"Friedman 1, 100,000 rows (test error {error:.3g})", seconds, "s", maximum=60)
    yield ResultRow("Friedman 1, 100,000 rows: peak memory", peak_mb, "MB", maximum=2000)
    for sample_count in (4096, 4097, 8192):
        x, y, *_ = _simulate_friedman(sample_count)
        fit_seconds = measure_time(
            lambda x=x, y=y, sample_count=sample_count: DiffusionKernelRidge(
                epsilon=0.5, landmarks="auto" if sample_count < 8192 else sample_count
            ).fit(x, y)
        )[0]
        solver = "through landmarks" if sample_count == 4097 else "exact"
        yield ResultRow(f"one fit at N = {sample_count:,}, {solver}", fit_seconds, "s")
    (seconds, error), peak_mb = run_in_subprocess(_measure_torus_heat_kernel, 65_536)
    yield ResultRow("torus heat kernel, N = 65,536, t = 4ε", seconds, "s", maximum=60)
    yield ResultRow("torus heat kernel: peak memory", peak_mb, "MB", maximum=2000)
    yield ResultRow(
        "torus heat kernel: error over that at N = 8,192",
        error / _measure_torus_heat_kernel(8192)[1],
        maximum=1,
    )
    for name, simulate_data, sample_count in (
        ("Friedman 1", _simulate_friedman, 1024),
        ("noisy semi-torus", _simulate_semitorus, 1024),
        ("Friedman 1", _simulate_friedman, 4096),
    ):
        yield from _compare_with_peers(name, sample_count, *simulate_data(sample_count))
