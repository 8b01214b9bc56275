"""A backtest's conclusion: what would make its figures worthless, then the lead over the best baseline."""

from typing import Any

from sapflow_protocols.backtesting.plan import Budget
from sapflow_protocols.backtesting.reading.columns import COMPARED
from sapflow_protocols.backtesting.scoring import BASE_RATE
from sapflow_protocols.backtesting.tables import TITLES, amount, moment
from sapflow_protocols.formats.reading import counted


def conclusion(result: dict[str, Any], leaks: list[str]) -> str:
    sentences = [f"{leak} looks like a leak, so do not trust these figures." for leak in leaks[:1]]
    if result["reviewed"] == result["scored"]:
        sentences += [
            f"Reviewing {Budget(**result['budget'])} covers every row, so any score would catch them all:"
            " give a smaller --budget.",
            _of_precision(result),
        ]
    else:
        sentences += [_of_catches(result), _against_baselines(result), _of_precision(result)]
    return " ".join([*sentences, *_of_threshold(result)])


def _of_catches(result: dict[str, Any]) -> str:
    start = f"Reviewing {Budget(**result['budget'])} would have caught"
    rows = f"{result['caught']:,.0f} of the {counted(result['positives'], 'positive row')}"
    if not (value := result.get("value")):
        return (
            f"{start} {rows} ({result['recall_at_budget']:.0%}), and {result['precision_at_budget']:.0%}"
            " of the reviews would have found one."
        )
    share = value["caught"] / value["total"] if value["total"] else 0
    net = f", which is {amount(value['net'])} after the reviews' cost" * (value["review_cost"] > 0)
    return f"{start} {rows}, and {share:.0%} of their value: {amount(value['caught'])}{net}."


def _against_baselines(result: dict[str, Any]) -> str:
    def size(figure: float) -> str:
        return amount(figure) if "value" in result else f"{figure:,.0f}"

    def caught(name: str) -> str:
        figures = result["baselines"][name]
        return size(figures.get("value", figures)["caught"])

    best, lead, noise = (result["gain"][key] for key in ("over", "caught", "caught_noise"))
    text = f"The best baseline, {_title(result, best)}, catches {caught(best)}"
    if lead < 0:
        text += f" and does better, so sapflow added nothing: it is behind by {size(-lead)}"
        text += "" if noise is None else f" ± {size(noise)}"
    elif noise is None:
        text += ", and the table is too short to tell a lead from noise"
    elif lead <= noise:
        text += f", so sapflow added nothing beyond the noise of ±{size(noise)}"
    else:
        text += f", so sapflow is ahead by {size(lead)} ± {size(noise)}"
    if COMPARED in result["baselines"] and best != COMPARED:
        text += f". The rival catches {caught(COMPARED)}"
    return text + "."


def _of_precision(result: dict[str, Any]) -> str:
    """Against the baseline that is best by this figure, which may be another."""
    baselines = result["baselines"]
    best = max(baselines, key=lambda name: baselines[name]["average_precision"])
    return (
        f"Average precision is {result['average_precision']:.3f}, against"
        f" {baselines[best]['average_precision']:.3f} for {_title({}, best)}."
    )


def _of_threshold(result: dict[str, Any]) -> list[str]:
    if not (value := result.get("value")):
        return []
    if not value["review_cost"]:
        return ["Give --review-cost to have a threshold recommended."]
    day = moment(value["chosen_before"]).partition(" ")[0]
    if value["threshold"] == 1:
        return [f"On the rows before {day}, no threshold on the probability paid for its reviews."]
    return [
        f"With no budget, review above a probability of {value['threshold']:g}: that was best before {day},"
        f" and its net saving on the later rows was {amount(value['later']['net'])}."
    ]


def _title(result: dict[str, Any], name: str) -> str:
    return (
        "the largest values first"
        if name == BASE_RATE and "value" in result
        else "the " + TITLES[name].removeprefix("the ")
    )
