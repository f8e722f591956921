import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

from online import theory

SHAPES = [(1, 3), (1.1, 0.2), (1.5, 0.9), (2, 7)]


def over_the_line(even_function):
    return 2 * integrate.quad(even_function, 0, np.inf, epsabs=0, epsrel=1e-11)[0]


@pytest.mark.parametrize(("alpha", "lam"), SHAPES)
def test_closed_forms_match_quadrature(alpha, lam):
    z = over_the_line(lambda r: np.exp(-lam * r**alpha))
    loss = over_the_line(lambda r: r**alpha * np.exp(-lam * r**alpha)) / z
    information = over_the_line(lambda r: (lam * alpha * r ** (alpha - 1)) ** 2 * np.exp(-lam * r**alpha)) / z
    assert theory.normaliser(alpha, lam) == pytest.approx(z, rel=1e-9)
    assert theory.mean_loss(alpha, lam) == pytest.approx(loss, rel=1e-9)
    assert theory.fisher_information(alpha, lam) == pytest.approx(information, rel=1e-9)
    assert theory.density(0.3, alpha, lam, prediction=1) == pytest.approx(np.exp(-lam * 0.7**alpha) / z)


def exact_location_ln_c(alpha, lam, n, volume):
    """For a location family, C is |Ω| times the density of the estimate at the true location.

    The estimate is below t when the summed score at t is negative. So that density is E[−score′; score = 0],
    which Fourier inversion turns into one integral. At α = 1 it is the density of a median.
    """
    if alpha == 1:
        half = (n - 1) // 2
        return np.log(volume * lam / 2) - special.betaln(half + 1, half + 1) - 2 * half * np.log(2)
    scores, step = np.linspace(0, (40 / lam) ** (1 - 1 / alpha), 4001, retstep=True)  # ψ/α = r^(α − 1)
    r = scores ** (1 / (alpha - 1))
    curvature = np.exp(-lam * r**alpha)  # density × dψ/dr, per unit of ψ
    mass = curvature * scores ** (1 / (alpha - 1) - 1) / (alpha - 1)
    z = integrate.simpson(mass, dx=step)
    deviation = np.sqrt(n * integrate.simpson(mass * scores**2, dx=step) / z)
    frequencies = np.linspace(0, 12 / deviation, 201)
    waves = np.cos(np.outer(frequencies, scores))
    others, one = (integrate.simpson(waves * weight, dx=step) / z for weight in (mass, curvature))
    return np.log(volume * n * integrate.simpson(one * others ** (n - 1), x=frequencies) / np.pi)


@pytest.mark.parametrize(("alpha", "n"), [(1, 10_001), (1.25, 10_001), (1.5, 10_001), (2, 101)])
def test_corrected_45_matches_the_exact_normaliser_and_the_printed_one_does_not(alpha, n):
    lam, volume = 3, 10
    exact = exact_location_ln_c(alpha, lam, n, volume)
    if alpha == 1:
        printed = np.log(n * lam / np.pi) / 2 + np.log(volume)
    else:
        gammas = special.gamma(1 - 1 / alpha) / special.gamma(1 / alpha)
        printed = np.log(n * alpha * (alpha - 1) / (2 * np.pi) * lam ** (2 / alpha) * gammas * volume) / 2
    assert theory.ln_c(alpha, lam, n, 1, volume) == pytest.approx(exact, abs=2e-4)
    assert abs(printed - exact) > 0.2


def test_ln_c_is_exact_for_gaussian_regression():
    X = np.random.default_rng(0).normal(size=(50, 3)) * [1, 5, 0.1]
    estimate = stats.multivariate_normal(cov=np.linalg.inv(X.T @ X) / (2 * 0.7))
    exact = estimate.logpdf(np.zeros(3)) + np.log(40)
    assert theory.ln_c(2, 0.7, 50, 3, 40, np.linalg.det(X.T @ X / 50)) == pytest.approx(exact)


@pytest.mark.parametrize("alpha", [1, 1.4, 2])
def test_lambda_tilde_gives_the_shortest_code(alpha):
    data = alpha, 300, 4, 123.0, 50.0, 2.0
    best = optimize.minimize_scalar(lambda lam: theory.nml_code_length(*data, lam), bounds=(0.1, 10))
    assert theory.lambda_tilde(*data[:4]) == pytest.approx(best.x, rel=1e-4)
    assert theory.nml_code_length(*data) == pytest.approx(best.fun)


def test_code_length_is_the_best_likelihood_plus_ln_c():
    y = np.random.default_rng(1).laplace(size=101)
    likelihood = stats.laplace(np.median(y), 1 / 3).logpdf(y).sum()
    length = theory.nml_code_length(1, 101, 1, np.abs(y - np.median(y)).sum(), 10, lam=3)
    assert length == pytest.approx(theory.ln_c(1, 3, 101, 1, 10) - likelihood)


@pytest.mark.parametrize(("alpha", "lam"), SHAPES)
def test_theorem_1_follows_from_the_derivative_of_ln_b(alpha, lam):
    def ln_b(lam):
        return 200 * np.log(theory.normaliser(alpha, lam)) + theory.ln_c(alpha, lam, 200, 3, 9)

    mean_hindsight_loss = (ln_b(lam * 0.9999) - ln_b(lam * 1.0001)) / (0.0002 * lam)  # (16)
    expected = mean_hindsight_loss + theory.ln_c(alpha, lam, 200, 3, 9) / lam
    assert theory.theorem1_bound(alpha, lam, 200, 3, 9) == pytest.approx(expected)
    assert theory.theorem3_bound(alpha, 200, 3, mean_hindsight_loss, 9) == pytest.approx(expected)


def test_the_running_mean_meets_theorem_4_to_within_a_constant():
    n = np.array([10**3, 10**6])
    mean_loss_of_running_mean = n + special.digamma(n) + np.euler_gamma  # Σ (1 + 1/t), at unit variance
    gap = mean_loss_of_running_mean - theory.theorem4_bound(2, 0.5, n, 1)
    assert gap == pytest.approx(np.euler_gamma, abs=1e-3)


def test_finite_extended_complexity():
    losses, prior = np.array([3.0, 1.0, 2.5]), np.array([1, 2, 5])
    expected = -np.log(prior / 8 @ np.exp(-0.7 * losses)) / 0.7
    assert theory.extended_complexity(losses, 0.7, prior) == pytest.approx(expected)
    assert theory.extended_complexity([1e9, 2e9], [1, 2]) - 1e9 == pytest.approx(np.log(2) / [1, 2], abs=1e-6)


@pytest.mark.parametrize("alpha", [1, 1.5, 2])
@pytest.mark.parametrize("n", [3, 60])
def test_linear_extended_complexity_matches_a_grid(alpha, n):
    rng = np.random.default_rng(2)
    X = np.column_stack([np.ones(n), rng.normal(size=n)])
    y = X @ [1, -0.5] + rng.laplace(size=n)
    axis = np.linspace(-7, 7, 401)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    losses = (np.abs(y - grid @ X.T) ** alpha).sum(axis=1)
    expected = theory.extended_complexity(losses, 0.8, stats.norm.pdf(grid / [1.2, 0.9]).prod(axis=1))
    assert theory.linear_extended_complexity(X, y, alpha, 0.8, [1.2, 0.9]) == pytest.approx(
        expected, abs=0.01
    )


def test_sampling_agrees_with_the_closed_form_in_twelve_dimensions():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(200, 12))
    sampled, exact = theory.linear_extended_complexity(X, X[:, 0] + rng.normal(size=200), [2 - 1e-9, 2], 0.5)
    assert sampled == pytest.approx(exact, abs=0.05)
