"""Elastic-net logistic regression by proximal Newton steps.

It minimizes the objective of scikit-learn's `saga` solver: C × log loss + l1_ratio × |w| +
(1 − l1_ratio) × w² / 2. Adjacent features of a window are nearly collinear, which slows first-order solvers
but not this one.
"""

import numpy as np

from tagclear.core.model import STEPS_PER_WINDOW, apply_logistic_function
from tagclear.runtime.jit import compile_kernel

L1_RATIO = 0.5

LinearFit = tuple[np.ndarray, float]  # the weights and the intercept

_BASIS_KNOTS = (0, 8, 16, 26, 37, 49)  # distances from the window's centre, in features

# Iteration limits, which bound the run time if the tolerances below are not reached.
_MAX_NEWTON_ITERATIONS = 100
_MAX_DESCENT_SWEEPS = 20_000
_MAX_STEP_HALVINGS = 30

_OBJECTIVE_RELATIVE_TOLERANCE = 1e-8
_DESCENT_RELATIVE_TOLERANCE = 1e-4  # relative to the largest component of the gradient
_DESCENT_ABSOLUTE_TOLERANCE = 1e-6
_MIN_CURVATURE = 1e-10  # keeps the Hessian's weights positive where a probability rounds to 0 or 1


def make_smooth_basis() -> np.ndarray:
    """Return unit-norm triangular basis functions of the distance from the centre, of shape (STEPS, knots).

    Every linear combination of them is piecewise linear and symmetric.
    """
    distance = np.abs(np.arange(STEPS_PER_WINDOW) - (STEPS_PER_WINDOW - 1) / 2) - 0.5
    basis = np.array([np.interp(distance, _BASIS_KNOTS, row) for row in np.eye(len(_BASIS_KNOTS))]).T
    return basis / np.linalg.norm(basis, axis=0)


def compute_prior_log_odds(labels: np.ndarray) -> float:
    """Return the log odds of True among the boolean `labels`."""
    true_fraction = labels.mean()
    return float(np.log(true_fraction / (1 - true_fraction)))


def compute_objective(
    features: np.ndarray, labels: np.ndarray, weights: np.ndarray, intercept: float
) -> float:
    """Return the summed log loss of `labels` plus the elastic-net penalty on `weights`."""
    logits = features @ weights + intercept
    loss = np.logaddexp(0, np.where(labels, -logits, logits)).sum()
    l1_penalty = L1_RATIO * np.abs(weights).sum()
    l2_penalty = (1 - L1_RATIO) * (weights @ weights) / 2
    return float(loss + l1_penalty + l2_penalty)


@compile_kernel
def _run_coordinate_descent(
    hessian: np.ndarray, gradient: np.ndarray, weights: np.ndarray, tolerance: float
) -> None:
    """Minimize the penalized quadratic approximation of the loss, updating `weights` and `gradient` in place.

    It stops when no update in a sweep changes its own gradient component by `tolerance` or more.
    """
    for _ in range(_MAX_DESCENT_SWEEPS):
        max_gradient_change = 0.0
        for column in range(len(weights)):
            linear_term = hessian[column, column] * weights[column] - gradient[column]
            soft_thresholded = np.sign(linear_term) * max(abs(linear_term) - L1_RATIO, 0.0)
            new_weight = soft_thresholded / (hessian[column, column] + 1 - L1_RATIO)
            change = new_weight - weights[column]
            if change != 0:
                weights[column] = new_weight
                for index in range(len(weights)):
                    gradient[index] += change * hessian[column, index]
                max_gradient_change = max(max_gradient_change, abs(change) * hessian[column, column])
        if max_gradient_change < tolerance:
            break


def _compute_newton_step(
    features: np.ndarray, labels: np.ndarray, weights: np.ndarray, intercept: float
) -> LinearFit:
    """Return the changes to `weights` and `intercept` that minimize the local quadratic approximation."""
    probabilities = apply_logistic_function(features @ weights + intercept)
    residuals = probabilities - labels
    curvature = np.maximum(probabilities * (1 - probabilities), _MIN_CURVATURE)
    # Subtracting the curvature-weighted means eliminates the unpenalized intercept from the problem.
    feature_means = curvature @ features / curvature.sum()
    weighted_features = features - feature_means
    weighted_features *= np.sqrt(curvature)[:, None]
    gradient = residuals @ features - feature_means * residuals.sum()
    tolerance = max(_DESCENT_RELATIVE_TOLERANCE * np.abs(gradient).max(), _DESCENT_ABSOLUTE_TOLERANCE)
    proposed_weights = weights.copy()
    _run_coordinate_descent(weighted_features.T @ weighted_features, gradient, proposed_weights, tolerance)
    weight_step = proposed_weights - weights
    intercept_step = -residuals.sum() / curvature.sum() - feature_means @ weight_step
    return weight_step, intercept_step


def fit_logistic(features: np.ndarray, labels: np.ndarray, initial_fit: LinearFit | None = None) -> LinearFit:
    """Return the optimal weights and intercept for `features`, of shape (observations, features), with C = 1.

    `labels` is boolean and must contain both values. The optimum is unique, so `initial_fit` affects only
    the number of iterations.
    """
    features = np.asarray(features, np.float64)
    if initial_fit is None:
        initial_fit = (np.zeros(features.shape[1]), compute_prior_log_odds(labels))
    weights, intercept = initial_fit
    loss = compute_objective(features, labels, weights, intercept)
    for _ in range(_MAX_NEWTON_ITERATIONS):
        weight_step, intercept_step = _compute_newton_step(features, labels, weights, intercept)
        for step_size in 0.5 ** np.arange(_MAX_STEP_HALVINGS):
            new_weights = weights + step_size * weight_step
            new_intercept = intercept + step_size * intercept_step
            new_loss = compute_objective(features, labels, new_weights, new_intercept)
            if new_loss <= loss:
                break
        else:  # the line search found no step that reduces the loss
            break
        improvement = loss - new_loss
        weights = new_weights
        intercept = new_intercept
        loss = new_loss
        if improvement < _OBJECTIVE_RELATIVE_TOLERANCE * loss:
            break
    return weights, float(intercept)


def fit_smooth_weights(
    windows: dict[str, np.ndarray], labels: np.ndarray
) -> tuple[dict[str, np.ndarray], float]:
    """Return smooth, symmetric weights of shape (STEPS,) for each channel of `windows`, and the intercept."""
    basis = make_smooth_basis()
    projected_features = np.hstack([channel_windows @ basis for channel_windows in windows.values()])
    coefficients, intercept = fit_logistic(projected_features, labels)
    coefficients_by_channel = zip(windows, np.split(coefficients, len(windows)), strict=True)
    weights = {channel: basis @ values for channel, values in coefficients_by_channel}
    return weights, intercept
