import numpy as np
import pytest

from grabmdm_core import InputError, empirical_heat_kernel
from grabmdm_core.diffusion.kernel import DiffusionKernel
from grabmdm_core.studies import heat
from grabmdm_core.studies.manifolds import MANIFOLDS
from tests import reference_implementation


@pytest.mark.parametrize(("feature_count", "epsilon"), [(1, 1e-4), (2, 0.002), (6, 0.05)])
def test_kernel_matches_reference_implementation(rng, feature_count, epsilon):
    samples, points = rng.random((700, feature_count)), rng.random((300, feature_count))
    kernel, matrix = DiffusionKernel.fit_with_matrix(samples, epsilon)
    expected = reference_implementation.compute_diffusion_kernel(points, samples, samples, epsilon)
    np.testing.assert_allclose(
        matrix,
        reference_implementation.compute_diffusion_kernel(samples, samples, samples, epsilon),
        atol=1e-10,
    )
    np.testing.assert_allclose(kernel.compute_rows(points), expected, atol=1e-10)
    np.testing.assert_allclose(
        DiffusionKernel.fit(samples, epsilon).multiply_vectors(points, np.eye(700)),
        expected,
        atol=1e-10,
    )
    np.testing.assert_allclose(kernel.compute_cross_kernel(points, samples), expected, atol=1e-10)


@pytest.mark.parametrize("step_count", [1, 2, 3, 7, 1.5, 2.5, 100])
def test_heat_kernel_matches_reference_implementation(rng, step_count):
    samples, sources, targets = (rng.random((count, 2)) + 1e3 for count in (250, 3, 40))
    expected = reference_implementation.compute_heat_kernel(
        samples, sources, targets, 0.01, 0.01 * step_count
    )
    if step_count == 1:
        expected = reference_implementation.compute_diffusion_kernel(
            targets, sources, samples, 0.01
        )
    estimate = empirical_heat_kernel(
        samples, sources, targets, epsilon=0.01, time=0.01 * step_count
    )
    np.testing.assert_allclose(estimate, expected, atol=1e-6)


def test_distant_targets_are_finite_and_invalid_input_raises(rng):
    samples = rng.random((50, 2))
    for time in (0.01, 0.03):
        assert np.isfinite(
            empirical_heat_kernel(samples, samples[:2], samples + 1e4, epsilon=0.01, time=time)
        ).all()
    with pytest.raises(InputError, match="epsilon"):
        empirical_heat_kernel(samples, samples, samples, epsilon=0, time=1)
    with pytest.raises(InputError, match="targets has 1 columns"):
        empirical_heat_kernel(samples, samples, samples[:, :1], epsilon=1, time=1)


@pytest.mark.parametrize("time", [0.02, 0.3, 5])
@pytest.mark.parametrize("manifold", MANIFOLDS.values(), ids=MANIFOLDS)
def test_exact_kernels_integrate_to_one(manifold, time):
    values = manifold.heat(manifold.build_grid(100), np.full((1, manifold.dimension), 0.6), time)
    assert manifold.volume * values.mean() == pytest.approx(1, abs=2e-4)
    assert values.min() > -1e-9


def test_disk_kernel_matches_plane_kernel_far_from_boundary():
    coordinates = np.array([[0.0, 0.01], [0.25, 0.01]])
    expected = np.exp(-np.array([0, 0.02]) / 0.04) / (0.04 * np.pi)
    np.testing.assert_allclose(
        MANIFOLDS["disk"].heat(coordinates, coordinates[:1], 0.01)[:, 0], expected, rtol=1e-8
    )


def test_circle_estimate_converges_only_for_uniform_samples():
    table = heat.run_heat_convergence_study("circle", (4096,), (1, 2, 4, 8, 16), 3)
    # The minimum is taken because some Sobol scrambles are non-uniform at this scale.
    errors = table.groupby("epsilon")["error"].min()[::-1]
    np.testing.assert_allclose(errors, [0.045, 0.033, 0.020, 0.010, 0.005], atol=0.001)
    assert heat.estimate_convergence_slope(table) > 0.25
    uneven_table = heat.run_heat_convergence_study("circle", (1024,), (8,), 1, sampling="uneven")
    assert uneven_table["error"].min() > 1


@pytest.mark.parametrize(("name", "epsilon"), [("circle", 0.002), ("torus", 0.02), ("disk", 0.002)])
def test_laplacian_eigenvalues(name, epsilon):
    table = heat.compare_heat_eigenvalues(name, 2048, epsilon, "sobol", 9)
    np.testing.assert_allclose(table["estimate"], table["exact"], rtol=0.1, atol=1e-3)


def test_heat_stays_in_its_connected_component_and_reaches_equilibrium(rng):
    values = np.vstack([rng.normal(size=(100, 2)), rng.normal(size=(300, 2)) + 50])
    heat_values = heat.compute_heat_on_view(values, 0, 4, 8)["heat"]
    assert heat_values[:100].mean() > 1 > 1e6 * heat_values[100:].max()
    np.testing.assert_allclose(
        heat.compute_heat_on_view(values[:100], 0, 8, 64)["heat"], 1, atol=0.01
    )
