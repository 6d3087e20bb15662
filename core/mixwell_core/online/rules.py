"""The step rules: all that tells the seven learners apart.

A classifier raises the margin m = score(label) − score(best rival); a regressor shrinks the error e.
With v = Σ σ x² over the weights involved (σ ≡ 1 in the first four methods), a step is

    w ← w ± α σ x        σ ← σ (1 − β σ x²) / (1 + γ σ x²)

Sources: Crammer et al. 2006 (PA), Dredze et al. 2008 (CW), Crammer et al. 2009 (AROW), Crammer and Lee 2010 (NHERD).
"""

from typing import NamedTuple, get_args

import numpy as np

from mixwell_core.jit import inlined
from mixwell_core.spec import Method, ModelSpec

PERCEPTRON, PA, PA1, PA2, CW, AROW, NHERD = range(len(get_args(Method)))
_NORMALISED_RATE = 0.1  # the share of its error that a perceptron regressor corrects, unless given a rate


class Rule(NamedTuple):
    method: int
    c: float
    epsilon: float
    learning_rate: float  # 0 scales the rate by each example's length, which cannot diverge
    # Jubatus halves the very first step for a rival that does not exist. Beside a bias, the next label would undo it.
    counts_absent_rival: bool

    @staticmethod
    def of(spec: ModelSpec) -> "Rule":
        return Rule(
            get_args(Method).index(spec.method),
            spec.c,
            spec.epsilon,
            spec.learning_rate or 0.0,
            not spec.feature_spec.bias,
        )


@inlined
def has_variances(method: int) -> bool:
    return method >= CW


@inlined
def classifier_loss(rule: Rule, margin: float, label_is_new: bool, has_rival: bool) -> float:
    """Positive if the example may call for a step."""
    if rule.method == PERCEPTRON:
        return 1.0 if label_is_new or (has_rival and margin <= 0) else 0.0
    return 1.0 if rule.method == CW else 1.0 - margin


@inlined
def regressor_loss(rule: Rule, error: float, target_spread: float) -> float:
    """Positive if the example calls for a step. The PA family measures ε in deviations of the targets."""
    if rule.method == PERCEPTRON:
        return abs(error)
    return abs(error) - rule.epsilon * (1.0 if has_variances(rule.method) else target_spread)


@inlined
def step(
    rule: Rule, loss: float, margin: float, v: float, weight: float, regression: bool
) -> tuple[float, float, float]:
    """α, β and γ. A regressor's margin is −|e|.

    An example's weight stands for repeating it. PA and CW take a whole step at once, so more than 1 adds nothing.
    """
    method, c = rule.method, rule.c * weight
    if method == PERCEPTRON:
        rate = rule.learning_rate * weight if rule.learning_rate else min(_NORMALISED_RATE * weight, 1.0) / v
        return rate * loss if regression else weight, 0.0, 0.0
    if method == PA:
        return min(weight, 1.0) * loss / v, 0.0, 0.0
    if method == PA1:
        return min(c, loss / v), 0.0, 0.0
    if method == PA2:
        return loss / (v + 1 / (2 * c)), 0.0, 0.0
    if method == CW:
        c = rule.c
        b = 1 + 2 * c * margin
        alpha = min(weight, 1.0) * (np.sqrt(b * b - 8 * c * (margin - c * v)) - b) / (4 * c * v)
        return alpha, 0.0, 2 * alpha * c
    beta = 1 / (v + 1 / c)
    if method == AROW:
        return loss * beta, beta, 0.0
    return loss * beta, 0.0, 2 * c + c * c * v
