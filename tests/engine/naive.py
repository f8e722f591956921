"""Slow, obvious references. They share no code with the package."""

import numpy as np
from scipy import optimize


def design(X):
    return np.column_stack([np.ones(len(X)), X])


def least_squares(A, y, weights=None):
    root = np.ones(len(y)) if weights is None else np.sqrt(weights)
    return np.linalg.lstsq(A * root[:, None], y * root, rcond=None)[0]


def refit_predictions(A, y, start, memory=None):
    """Refit from scratch before each row."""
    discount = 1.0 if memory is None else 1 - 1 / memory
    return np.array(
        [A[t] @ least_squares(A[:t], y[:t], discount ** np.arange(t)[::-1]) for t in range(start, len(y))]
    )


def least_loss(A, y, alpha):
    """The least Σ|y − Aθ|^α, by a batch optimiser."""
    start = least_squares(A, y)
    if alpha == 2:
        return float(np.sum((y - A @ start) ** 2))
    if alpha == 1:  # the dual linear programme
        solver = {"method": "highs-ipm", "options": {"presolve": False}}  # presolving takes minutes
        return -optimize.linprog(-y, A_eq=A.T, b_eq=np.zeros(A.shape[1]), bounds=(-1, 1), **solver).fun

    def loss(theta):
        residuals = y - A @ theta
        slopes = alpha * np.sign(residuals) * np.abs(residuals) ** (alpha - 1)
        return np.sum(np.abs(residuals) ** alpha), -A.T @ slopes

    return optimize.minimize(loss, start, jac=True, method="BFGS").fun


def ledger(A, y, predictions, warmup, alpha=2):
    """The Report's sums, from their definitions."""
    n, k = len(y), np.linalg.matrix_rank(A)
    total = least_loss(A, y, alpha)
    lam = (n - k) / (alpha * total)
    floor = total - least_loss(A[:warmup], y[:warmup], alpha)
    growth = np.linalg.slogdet(A.T @ A)[1] - np.linalg.slogdet(A[:warmup].T @ A[:warmup])[1]
    loss = np.sum(np.abs(y - predictions)[warmup:] ** alpha)
    return {
        "loss": loss,
        "hindsight_loss": floor,
        "theorem3_bound": floor + growth / (2 * lam),
        "theorem4_bound": (n - warmup) / (alpha * lam) + k * np.log(n / warmup) / (2 * lam),
        "excess_loss": loss - floor - growth / (2 * lam),
    }


def adaptive_predictions(long, recent, y, alpha):
    """The aggregate, given what its two fits predicted while neither extrapolates."""
    losses, weights, odds, out = np.zeros(8), np.zeros(8), 1.0, []
    fits, last, last_step, last_recent = np.column_stack([long, recent]), 0.0, 0.0, 0.0
    bias, residual, squares, products = np.zeros(2), np.zeros(2), np.full(2, 1e-150), np.zeros(2)
    gram, cross = np.zeros((2, 2)), np.zeros(2)
    for fit, target in zip(fits, y, strict=True):
        inputs = np.array([fit[1] - last_recent, last_step])
        determinant = 1.002 * gram[0, 0] * gram[1, 1] - gram[0, 1] ** 2
        adjugate = np.array([[gram[1, 1], -gram[0, 1]], [-gram[0, 1], gram[0, 0]]])
        slopes = np.clip(adjugate @ cross / determinant, [-2, -1], [2, 1]) if determinant else np.zeros(2)
        carried = residual * np.clip(products / squares, -1, 1)
        members = np.array([*fit, *(fit + bias), *(fit + carried), last, last + slopes @ inputs])
        mixture = fit[0] + weights @ (members - fit[0])
        out.append(fit[0] + (mixture - fit[0]) * min(1.001 * odds / (1 + odds), 1))

        gain = abs(target - fit[0]) ** alpha - abs(target - mixture) ** alpha
        bet = np.clip(gain / (0.04 * losses.min() + 1e-150), -1, 1)
        odds = np.clip(odds * (2 + bet) / (2 - bet), 1 / 200, 2e4)
        errors = np.abs(target - members) ** alpha
        if errors.min() > losses.min() > 0:
            errors *= losses.min() / errors.min()
        losses = 0.98 * losses + np.minimum(errors, max(losses.min() / 2, 4 * errors.min())) + 1e-150
        weights = (losses.min() / losses) ** 8
        weights /= weights.sum()
        squares, products = 0.998 * squares + residual**2, 0.998 * products + residual * (target - fit)
        residual = target - fit
        bias += 0.2 * (residual - bias)
        gram, cross = 0.998 * gram + np.outer(inputs, inputs), 0.998 * cross + inputs * (target - last)
        last, last_step, last_recent = target, target - last, fit[1]
    return np.array(out)


def linear_stream(seed, rows, features, noise=None):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    return X, 1 + X @ rng.normal(size=features) + (noise(rng, rows) if noise else rng.normal(size=rows))


def dicts(X):
    return [{f"x{j}": value for j, value in enumerate(row)} for row in np.asarray(X).tolist()]


def one_by_one(model, rows, y):
    predictions = []
    for x, target in zip(rows, y, strict=True):
        predictions.append(model.predict_one(x))
        model.learn_one(x, target)
    return np.array(predictions)
