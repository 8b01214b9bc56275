"""Which model did best, and whether chance could have given it that lead."""

import math
from typing import Any

import numpy as np
from scipy import special

_QUANTILE = 0.975


def sentence(result: dict[str, Any]) -> str:
    (name, best), *others = sorted(result["models"].items(), key=lambda item: item[1]["error"])
    error = f"an error of {best['error']:.2%}"
    error += f" after asking about {best['asked']:,} edges" if "asked" in best else ""
    error += ", averaged over the training shares" if _has_several_shares(result, best) else ""
    if not others:
        return f"{name}, the only model run, has {error}."
    rival, second = others[0]
    lead, (noise, basis) = second["error"] - best["error"], _noise(best, second)
    if not lead:
        return f"{name} and {rival} tie for best, with {error}: any difference is within the noise."
    return (
        f"The best model is {name}, with {error}. Its lead of {100 * lead:.2f} points over {rival} is"
        f" {'beyond' if lead > noise else 'within'} the noise, ±{100 * noise:.2f} at 95% {basis}."
    )


def _has_several_shares(result: dict[str, Any], figures: dict[str, Any]) -> bool:
    return result["protocol"] in ("batch", "active") and len(figures.get("by_train", ())) > 1


def _noise(first: dict[str, Any], second: dict[str, Any]) -> tuple[float, str]:
    """Half the width of an interval for the difference in error, and what it comes from.

    Both models had the same runs, so it is a paired t interval. Runs that all gave one difference say
    nothing of chance; then each count of mistakes is taken as binomial.
    """
    errors = [np.divide(model["mistakes_by_run"], model["trials"]) for model in (first, second)]
    gaps = errors[1] - errors[0]
    if not np.allclose(gaps, gaps[0], rtol=0, atol=1e-12):
        spread = gaps.std(ddof=1) / math.sqrt(len(gaps))
        return float(special.stdtrit(len(gaps) - 1, _QUANTILE) * spread), f"over {len(gaps)} paired runs"
    variance = sum(model["error"] * (1 - model["error"]) / model["trials"] for model in (first, second))
    return float(special.ndtri(_QUANTILE) * math.sqrt(variance)), "for this many trials"
