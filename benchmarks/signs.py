"""Error and cost of the sign predictor, beside River's logistic regression."""

import math
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.common import SIGNED, print_table, public_ratings
from sapflow import Engine, events

Rating = tuple[int, int, int]
LATE = 100
_CHUNK = 2000


class Run(NamedTuple):
    """`shares` are the probabilities of positive, and `micros` the CPU time of a round."""

    shares: np.ndarray
    positive: np.ndarray
    micros: float
    summary: dict[str, Any]
    late: int

    @property
    def wrong(self) -> np.ndarray:
        """An answer from before any label is null, and so a mistake."""
        return ((self.shares >= 0.5) != self.positive) | (np.arange(len(self.shares)) <= self.late)

    def __str__(self) -> str:
        return f"{100 * self.wrong.mean():.2f}, AUC {roc_auc_score(self.positive, self.shares):.3f}"


def ratings_of(name: str, most: int) -> list[Rating]:
    """In time order where there are times, and otherwise a random sample in random order."""
    table = public_ratings(name).drop_duplicates(["source", "target"])
    table = (table if name == "bitcoin-otc" else table.sample(frac=1, random_state=0)).head(most)
    return list(zip(*(table[key].tolist() for key in ("source", "target", "rating")), strict=True))


def rounds(ratings: list[Rating], late: int) -> Iterator[tuple[bool, Rating]]:
    """Questions (True) and labels, each label after `late` further questions."""
    for i in range(len(ratings) + late):
        if i < len(ratings):
            yield True, ratings[i]
        if i >= late:
            yield False, ratings[i - late]


def run_engine(ratings: list[Rating], late: int = 0, **options: Any) -> Run:
    engine, shares, spent = Engine("vote", **options), [], 0.0
    engine.retraining.clock = time.process_time
    steps = list(rounds(ratings, late))
    for start in range(0, len(steps), _CHUNK):
        chunk = [
            events.Predict(edge=(a, b)) if asks else events.Update(edge=(a, b), label=rating)
            for asks, (a, b, rating) in steps[start : start + _CHUNK]
        ]
        began = time.process_time()
        answers = engine.apply(chunk)
        spent += time.process_time() - began
        shares += [answer.probabilities.get(1, 0.5) for answer in answers]
    return Run(
        np.array(shares), np.array(ratings)[:, 2] > 0, 1e6 * spent / len(ratings), engine.summary(), late
    )


def warm_up() -> None:
    run_engine([(1, 2, 1), (2, 3, -1)], retrain_every=2)


class Tallies:
    """River's features: fading log odds of what each end gave and got, the reverse sign, and triads."""

    def __init__(self) -> None:
        self.counts: dict[Any, list[float]] = defaultdict(lambda: [0.0] * 5)
        self.signs: dict[tuple[int, int], int] = {}
        self.partners: dict[int, dict[int, int]] = defaultdict(dict)
        self.positives = 0

    def features(self, a: int, b: int) -> dict[str, float]:
        now = len(self.signs)
        usual = (self.positives + 1) / (now + 2)
        prior = math.log(usual / (1 - usual))
        found = {"prior": prior, "reverse": self.signs.get((b, a), 0)}
        for name, key in (("a>", (a, 0)), ("a<", (a, 1)), ("b>", (b, 0)), ("b<", (b, 1))):
            if key in self.counts:
                bad, good, recent_bad, recent_good, at = self.counts[key]
                kept = 0.5 ** ((now - at) / 1000)
                found[name] = math.log((good + 2 * usual) / (bad + 2 - 2 * usual)) - prior
                found[name + "n"] = math.log1p(bad + good) / 3
                found[name + "r"] = (
                    math.log((kept * recent_good + usual) / (kept * recent_bad + 1 - usual)) - prior
                )
        ours, theirs = self.partners[a], self.partners[b]
        for kind, count in Counter(ours[w] + theirs[w] for w in ours.keys() & theirs.keys()).items():
            found[f"triads{kind}"] = math.log1p(count)
        return found

    def add(self, a: int, b: int, positive: bool) -> None:
        for own in (self.counts[a, 0], self.counts[b, 1]):
            kept = 0.5 ** ((len(self.signs) - own[4]) / 1000)
            own[2:] = own[2] * kept, own[3] * kept, len(self.signs)
            own[positive] += 1
            own[2 + positive] += 1
        self.signs[a, b] = self.partners[a][b] = self.partners[b][a] = 1 if positive else -1
        self.positives += positive


def run_river(ratings: list[Rating], late: int = 0) -> Run:
    """It learns from the features that it was asked with, as River's delayed validation does."""
    from river import linear_model, optim

    model, tallies = linear_model.LogisticRegression(optim.AdaGrad(0.3)), Tallies()
    shares, waiting, began = [], {}, time.process_time()
    for asks, (a, b, rating) in rounds(ratings, late):
        if asks:
            waiting[a, b] = tallies.features(a, b)
            shares.append(model.predict_proba_one(waiting[a, b])[True])
        else:
            model.learn_one(waiting.pop((a, b)), rating > 0)
            tallies.add(a, b, rating > 0)
    micros = 1e6 * (time.process_time() - began) / len(ratings)
    return Run(np.array(shares), np.array(ratings)[:, 2] > 0, micros, {}, late)


def camp_ratings(vertices: int, degree: int, noise: float) -> list[Rating]:
    rng = np.random.default_rng(0)
    sides, ends = rng.choice([-1, 1], vertices), rng.integers(0, vertices, (vertices * degree // 2, 2))
    ends = rng.permutation(np.unique(np.sort(ends[ends[:, 0] != ends[:, 1]]), axis=0))
    signs = sides[ends].prod(axis=1) * np.where(rng.random(len(ends)) < noise, -1, 1)
    return list(zip(*ends.T.tolist(), signs.tolist(), strict=True))


def public_tables(most: int) -> None:
    accuracy, delayed, costs = [], [], []
    for name in SIGNED:
        ratings = ratings_of(name, most)
        ours, river = run_engine(ratings), run_river(ratings)
        scores = ours.summary["edge"]
        simple = (f"{100 * scores['baselines'][rule]['error']:.2f}" for rule in ("troll-trust", "majority"))
        accuracy.append((name, f"{len(ratings):,}", ours, river, *simple))
        delayed.append((name, run_engine(ratings, LATE), run_river(ratings, LATE)))
        calibration = f"{scores['calibration_error']:.4f}"
        costs.append(
            (
                name,
                calibration,
                f"{ours.micros:.0f}",
                f"{river.micros:.0f}",
                f"{river.micros / ours.micros:.1f}",
            )
        )
    print("Error in %, each label straight after its question:\n")
    print_table(("network", "signs", "sapflow", "River", "troll-trust", "majority"), accuracy)
    print(f"Each label {LATE} questions late:\n")
    print_table(("network", "sapflow", "River"), delayed)
    print("Expected calibration error, and the CPU time of a question with its label, retraining included:\n")
    print_table(("network", "calibration", "sapflow, µs", "River, µs", "River / sapflow"), costs)


def camps_table(vertices: int) -> None:
    rows = []
    for degree, noise in ((4, 0.0), (8, 0.0), (10, 0.02), (20, 0.1)):
        scores = run_engine(camp_ratings(vertices, degree, noise)).summary["edge"]
        path, each = scores["baselines"]["path"], f"{scores['mistakes'] / vertices:.2f}"
        errors = (f"{100 * error:.1f}" for error in (scores["error"], scores["recent_error"], path["error"]))
        rows.append((degree, f"{noise:.0%}", each, *errors))
    print(f"Random networks of {vertices:,} vertices in two camps:\n")
    header = ("mean degree", "signs flipped", "mistakes a vertex", "error, %")
    print_table((*header, "over the last 1,000", "path sign alone"), rows)


def main(quick: bool) -> None:
    warm_up()
    print(
        "Every sign is asked for before it is revealed, with default options. bitcoin-otc runs in time "
        "order, and the others in one random order, slashdot as a sample. River runs logistic regression "
        "with AdaGrad on the reverse sign, triads, and smoothed and fading tallies of what each end gave and "
        "got. For both, an answer from before the first label counts as a mistake.\n"
    )
    public_tables(3000 if quick else 200_000)
    camps_table(300 if quick else 5000)


if __name__ == "__main__":
    main("--quick" in sys.argv)
