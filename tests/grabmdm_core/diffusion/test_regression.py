import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.utils.estimator_checks import check_estimator

from grabmdm_core import DiffusionKernelRidge, InputError
from grabmdm_core.diffusion.ridge_path import fit_ridge_path
from grabmdm_core.studies import circles, semitorus, semitorus_surface
from tests import reference_implementation


@pytest.fixture
def regression_data(rng):
    x = rng.uniform(-1, 1, (500, 3))
    true_targets = np.sin(3 * x[:, 0]) + x[:, 1] * x[:, 2]
    return x[:300], true_targets[:300] + 0.05 * rng.normal(size=300), x[300:], true_targets[300:]


def compute_test_rmse(model, regression_data):
    x, y, x_test, true_targets = regression_data
    return np.sqrt(np.mean((model.fit(x, y).predict(x_test) - true_targets) ** 2))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kernel", ["diffusion", "gaussian"])
def test_scikit_learn_checks(kernel):
    results = check_estimator(DiffusionKernelRidge(kernel=kernel))
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize("epsilon", [0.02, 3])
def test_predictions_match_independent_solutions(regression_data, epsilon):
    x, y, x_test, _ = regression_data
    y = np.column_stack([y, x[:, 0]])
    fixed_parameters = {"epsilon": epsilon, "ridge": 1e-5, "scaling": "none"}
    coefficients = np.linalg.solve(
        reference_implementation.compute_diffusion_kernel(x, x, x, epsilon) + 300e-5 * np.eye(300),
        y - y.mean(axis=0),
    )
    expected = reference_implementation.compute_diffusion_kernel(
        x_test, x, x, epsilon
    ) @ coefficients + y.mean(axis=0)
    np.testing.assert_allclose(
        DiffusionKernelRidge(**fixed_parameters).fit(x, y).predict(x_test), expected, atol=1e-8
    )
    sklearn_expected = (
        KernelRidge(alpha=300e-5, kernel="rbf", gamma=1 / (4 * epsilon)).fit(x, y).predict(x_test)
    )
    actual = (
        DiffusionKernelRidge("gaussian", fit_intercept=False, **fixed_parameters)
        .fit(x, y)
        .predict(x_test)
    )
    np.testing.assert_allclose(actual, sklearn_expected, atol=1e-8)


@pytest.mark.parametrize("epsilon", [0.1, 300])
def test_leave_one_out_errors_match_refitting(regression_data, epsilon):
    x, y = regression_data[0][:100], regression_data[1][:100]
    model = KernelRidge(alpha=1e-4, kernel="rbf", gamma=1 / (4 * epsilon))
    residuals = [
        model.fit(np.delete(x, row_index, 0), np.delete(y, row_index)).predict(x[[row_index]])[0]
        - y[row_index]
        for row_index in range(100)
    ]
    actual = fit_ridge_path(x, y[:, None], epsilon, False).compute_leave_one_out_errors(
        np.array([1e-6])
    )
    assert actual[0, 0] == pytest.approx(np.mean(np.square(residuals)), rel=1e-6)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"search": "grid"},
        {"search": "random"},
        {"epsilon": 0.3},
        {"ridge": 1e-4},
        {"landmarks": 120},
    ],
)
def test_every_tuning_mode_has_error_below_noise_level(regression_data, settings):
    model = DiffusionKernelRidge(**settings)
    assert compute_test_rmse(model, regression_data) < 0.05
    assert ("landmarks" in " ".join(model.notes_)) == ("landmarks" in settings)


def test_predictions_are_invariant_to_units_and_offsets(regression_data):
    x, y, x_test, _ = regression_data
    expected = DiffusionKernelRidge().fit(x, y).predict(x_test)
    unit_factors = np.array([1e-4, 1, 1e5])
    rescaled_predictions = (
        DiffusionKernelRidge()
        .fit(x * unit_factors + 100, y + 1000)
        .predict(x_test * unit_factors + 100)
    )
    np.testing.assert_allclose(rescaled_predictions, expected + 1000, atol=1e-5)


def test_duplicate_rows_distant_points_and_clipping(regression_data, rng):
    x, y, x_test, true_targets = regression_data
    noisy_duplicates = (np.tile(x, (2, 1)), np.r_[y + 0.1, y - 0.1], x_test, true_targets)
    assert compute_test_rmse(DiffusionKernelRidge(), noisy_duplicates) < 0.05
    assert (
        compute_test_rmse(
            DiffusionKernelRidge(), (np.tile(x, (2, 1)), np.tile(y, 2), x_test, true_targets)
        )
        < 0.05
    )
    distant_points = x_test * 10.0 ** rng.integers(1, 200, (200, 1))
    assert np.isfinite(DiffusionKernelRidge().fit(x, y).predict(distant_points)).all()
    assert DiffusionKernelRidge(clip=True).fit(x, y).predict(distant_points).max() <= y.max()
    assert np.abs(DiffusionKernelRidge(clip=0.5).fit(x, y).predict(x_test)).max() == 0.5
    with pytest.raises(InputError, match="NaN"):
        DiffusionKernelRidge().fit(x, y * np.nan)


def test_diffusion_kernel_outperforms_gaussian_at_boundaries():
    median_errors = (
        circles.run_semicircle_study(1024, 4, 2).groupby(["s", "kernel"])["error"].median()
    )
    assert median_errors[0, "Gaussian"] > 30 * median_errors[0, "diffusion"]
    assert median_errors[1, "Gaussian"] < median_errors[1, "diffusion"]
    errors = semitorus.run_semitorus_study(sizes=(2048,), trials=1).set_index("kernel")["error"]
    assert errors["Gaussian"] > 2 * errors["diffusion"]


def test_label_spaces_and_angles():
    angles = (np.arange(2000) + 0.5) * np.pi / 2000 - np.pi / 2
    basis = np.hstack(
        [circles.compute_neumann_basis(angles), circles.compute_gaussian_basis(angles)]
    )
    np.testing.assert_allclose(basis.T @ basis / 2000, np.eye(8), atol=1e-5)
    models = circles.select_tuned_models(
        circles.run_semicircle_study(families=3, mixtures=2),
        circles.run_full_circle_study(labels=2),
    )
    medians = (
        circles.compute_principal_angles(models, 256)
        .groupby(["labels", "kernel"])["angle"]
        .median()
    )
    assert medians["Neumann", "diffusion"] < medians["Neumann", "Gaussian"]
    assert medians["Gaussian", "Gaussian"] < medians["Gaussian", "diffusion"]
    assert medians["periodic"].max() < 1e-4
    aligned = circles.compute_aligned_modes(models, "periodic", 256)
    np.testing.assert_allclose(aligned["aligned"], aligned["basis"], atol=1e-6)


def test_semitorus_targets_solve_the_eigenvalue_equation():
    theta, step = np.linspace(0, 6, 50), 1e-4
    previous_value, value, next_value = (
        semitorus_surface.evaluate_target("Neumann", "medium", theta + offset, 0 * theta)
        for offset in (-step, 0, step)
    )
    ring_radius = 2 + np.cos(theta)
    laplacian = (
        (next_value - 2 * value + previous_value) / step**2
        - np.sin(theta) / ring_radius * (next_value - previous_value) / (2 * step)
        - 9 / ring_radius**2 * value
    )
    np.testing.assert_allclose(
        laplacian, -semitorus_surface.solve_theta_eigenproblem(3, 1)[0] * value, atol=1e-5
    )
