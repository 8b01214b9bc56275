"""The events and the baselines, one row at a time. A table of payments has its labels' times in `known`."""

import heapq
import math

import numpy as np
import pandas as pd

from sapflow.events import Row, Update
from sapflow_protocols.backtesting import baselines
from sapflow_protocols.backtesting.classifier import Classifier


def events(table):
    due = []
    for number, row in enumerate(table.to_dict("records"), 1):
        name, time = f"row:{number}", row["time"]
        while due and due[0][0] < time:
            yield heapq.heappop(due)[-1]
        columns = ("time", "card", "shop", "amount", "country")
        values = {title: row[title] if pd.notna(row[title]) else None for title in columns}
        yield Row(values=values | {"id": str(number)}, time=time)
        if row["known"] <= table["time"].max():
            heapq.heappush(
                due, (row["known"], number, Update(vertex=name, label=row["label"], time=row["known"]))
            )
    yield from (entry[-1] for entry in sorted(due))


def shares(table, columns, keep, wait, prior_rows):
    """For each row, the share of all labels before it, and of those of its value in each column."""
    times, known = table["time"].to_numpy(), table["known"].fillna(math.inf).to_numpy()
    is_fraud, values = (table["label"] == "fraud").to_numpy(), table[columns].fillna("").to_numpy()
    for time, own in zip(times, values, strict=True):
        told = (known < time) & (time <= known + keep)
        seen = told | ((times + wait <= time) & (time < times + wait + keep) & (time <= known))
        seen &= told | (times + wait < known)
        rate, alike = (told & is_fraud).sum() / max(1, seen.sum()), (values == own).T
        yield (
            rate,
            ((alike & told & is_fraud).sum(1) + prior_rows * rate) / ((alike & seen).sum(1) + prior_rows),
        )


def past_share(table, keep, wait=math.inf):
    is_linked = table[["card", "shop"]].notna().to_numpy()
    found = shares(table, ["card", "shop"], keep, wait, 1)
    return [max(own[linked], default=rate) for (rate, own), linked in zip(found, is_linked, strict=True)]


def features_alone(table, start, keep=math.inf, wait=math.inf):
    lifts = [np.log(own[0] / rate) if rate else 0 for rate, own in shares(table, ["country"], keep, wait, 10)]
    inputs = np.float32([table["amount"], pd.factorize(table["country"].fillna(""))[0], lifts]).T.copy()
    times, known = table["time"].to_numpy(float), table["known"].fillna(math.inf).to_numpy()
    labels = [(known[row], row, int(label == "fraud")) for row, label in enumerate(table["label"])]
    labels += [(time + wait - 0.5, row, 0) for row, time in enumerate(times) if time + wait < known[row]]
    labels, examples, counts, model, fitted, scores = sorted(labels), {}, [0, 0], None, 0, []
    for row, time in enumerate(times):
        while labels and labels[0][0] < time:
            _, told, truth = labels.pop(0)
            counts[truth] += 1
            examples.pop(told, None)
            examples[told] = told, truth, counts[truth]
        if time >= start and sum(counts) >= max(1, fitted * baselines._GROWTH):
            strides = np.ones(2)
            while (is_crowded := counts >= strides * baselines._MOST_OF_A_CLASS).any():
                strides[is_crowded] *= 2
            rows, truths, _ = np.transpose([e for e in examples.values() if e[2] % strides[e[1]] == 0])
            model, fitted = Classifier(inputs[rows], truths, times[rows], strides[truths]), sum(counts)
        scores.append(model.chances(inputs[row : row + 1])[0] if model else 0)
    return scores
