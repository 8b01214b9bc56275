import random

import numpy as np
import pytest

from sapflow.graph.ages import Ages


@pytest.mark.parametrize("vertices", [4, 70])
def test_ages_equal_a_dict_in_order_of_time(vertices):
    ages, twin, rng = Ages(), {}, random.Random(vertices)

    def date(pair, time):
        if time >= twin.get(pair, time):
            twin.pop(pair, None)
            twin[pair] = time

    for now in range(2000):
        pair, draw = (rng.randrange(vertices), rng.randrange(vertices)), rng.random()
        if draw < 0.6:
            ages.date(*pair, float(now))
            date(pair, now)
        elif draw < 0.8:
            assert bool(ages.drop(*pair)) == (twin.pop(pair, None) is not None)
        elif draw < 0.805:
            rows = [
                (rng.randrange(vertices), rng.randrange(vertices), now - rng.randrange(400))
                for _ in range(1500)
            ]
            ages.date_many(*np.array(rows).T)
            for a, b, time in rows:
                date((a, b), time)
        else:
            span = rng.choices((300.0, 0.0), (99, 1))[0]
            due = sorted((pair for pair in twin if twin[pair] + span <= now), key=twin.get)
            assert [(a, b) for a, b, _ in ages.take_due(span, float(now))] == due
            twin = {pair: time for pair, time in twin.items() if time + span > now}
        if now % 100 == 0:
            firsts, seconds, times, _ = ages.in_order()
            assert list(zip(zip(firsts, seconds, strict=True), times, strict=True)) == sorted(
                twin.items(), key=lambda item: item[1]
            )
            assert [v in ages.holds for v in range(99)] == [
                any(v in pair for pair in twin) for v in range(99)
            ]
