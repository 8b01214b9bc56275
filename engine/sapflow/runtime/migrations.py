"""Everything that the core does for what earlier releases stored.

`migrate` brings a snapshot to the present format, one step for each format. `migrate_outcome` does the same
for a retraining run in a journal, and `follow_format` has a journal's events do what they did then.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sapflow.events.options import STATE_VERSION
from sapflow.events.pace import steps_of
from sapflow.features.columns import Column, Selection
from sapflow.feedback.label_runs import SORTED
from sapflow.feedback.scoreboard import EITHER, KINDS, SERVED, UNSERVED
from sapflow.graph.names import hashes_of
from sapflow.models.binning import MOST_BINS
from sapflow.models.blend import LAYOUT
from sapflow.runtime.machine import Machine

State = dict[str, Any]
_NONE = np.zeros(0, np.int64)


def follow_format(machine: Machine, version: int) -> None:
    """The handlers also read `machine.version`, for a schema, a model, verdicts, and for slips of `role`."""
    machine.version, is_third, options = version, version > 2, machine.options
    machine.ledger.count_bytes(version > 1)
    machine.vertices.model.keeps_first = options.typed and is_third
    machine.vertices.model.assumes = options.assume is not None and is_third
    machine.vertices.relearns = machine.signs.relearns = machine.graph.columns.evicts = is_third
    machine.alerts.least_classes = 2 if is_third else 1
    if machine.retention:
        machine.retention.expiry.closes_cases = is_third
        machine.retention.clock.pace = (
            options.pace if is_third else options.pace._replace(least=options.pace.most)
        )


def migrate(stored: Mapping[str, Any]) -> Mapping[str, Any]:
    """The given one is not changed."""
    if stored["version"] == STATE_VERSION:
        return stored
    state = _with_own_dicts(stored)
    for step in (_to_format_2, _to_format_3)[stored["version"] - 1 :]:
        step(state)
    return state


def migrate_outcome(outcome: State, version: int) -> State:
    if version < 3:
        outcome = _with_own_dicts(outcome)
        (_rename_model if outcome.get("task") == "vertex" else _bin_trees)(outcome)
    return outcome


def _with_own_dicts(value: Any) -> Any:
    return (
        {key: _with_own_dicts(each) for key, each in value.items()} if isinstance(value, Mapping) else value
    )


def _rename(state: State, **new_names: str) -> None:
    for old, new in new_names.items():
        state[new] = state.pop(old)


def _to_format_2(state: State) -> None:
    """Format 1 had no offsets, clock or trees for vertices, and one table of scores for all trials."""
    state["duplicates"]["offsets"], state["names"]["retired"], state["ledger"]["scored"] = {}, [], []
    state["vertices"]["model"] |= {"retraining": None, "forest_use": None}
    for board in (state["ledger"]["vertex"], state["ledger"]["edge"]):
        its = np.equal(KINDS, {0: UNSERVED, board["trials"]: SERVED}.get(board["served_trials"], EITHER))
        board["sums"] = np.outer(its, [board[name] for name in ("trials", "mistakes", "loss")])
        board["picked"], board["hits"] = np.outer(board["picked"], its), np.outer(board["hits"], its)
        board["histogram"] = np.concatenate([board["histogram"] * is_it for is_it in its], axis=1)
        board["calibration"] = np.outer(its, board["calibration"])


def _to_format_3(state: State) -> None:
    """It brought schemas, closed cases, unlearned corrections, the clock's pace, and new names for keys."""
    names, model, keys = state["names"]["names"], state["vertices"]["model"], state["columns"]["keys"]
    state["rows"] = dict.fromkeys(("schema", "widest", "configured")) | {
        "times": [[], []],
        "edited": [],
        "missing": [],
    }
    state["rows"] |= {"vertices": _NONE, "digests": _NONE}
    state["cases"] = {"closed": _NONE, "closures": [], "codes": _NONE, "labellers": []}
    state["entity_labels"] = {"classes": [], "vertices": _NONE, "labels": _NONE}
    state["columns"] |= {"order": np.flatnonzero([key is not None for key in keys]), "evicted": 0}
    state["columns"]["fields"] = [""]
    state["vertices"]["features"]["verbatim"] = state["edges"]["descriptions"]["rows"]["verbatim"] = []
    state["edges"]["corrected"] = []
    _bin_trees(state["edges"]["retraining"])
    for board in (state["ledger"]["vertex"], state["ledger"]["edge"]):
        _rename(board, kept_shares="kept_probabilities")
        board |= {
            "kept_trials": board.get("kept_trials", 0),
            "kept_sequences": board.get("kept_marks", 0),
            "kept_models": 0,
        }
    state["duplicates"]["skipping"] = {}
    if alerts := state.get("alerts"):  # those of expired vertices were kept
        texts = set(map(str, names))
        rows = [row for row in zip(*alerts["columns"], strict=True) if str(row[1]) in texts]
        alerts["columns"] = list(zip(*rows, strict=True))
    if timeline := state.get("timeline"):
        _timeline_to_3(timeline)
    model |= {
        "changed": _NONE,
        "propagation": None,
        "settings": _NONE.reshape(0, 2),
        "withdrawn": model.get("withdrawn", {}),
    }
    if "assumed" in model:
        model["assumed"] = [*model["assumed"], 0]
    if "run" in model:  # only the blend learns
        label, surprise = model["run"]
        model["runs"] = {"count": model.get("lessons", 0), "label": label, "surprise": surprise}
        model["runs"]["is_new"] = surprise >= SORTED
        model |= {"in_sorted_files": False, "corrections": None, "is_stale": False}
        _add_inputs(model)
        board = state["ledger"]["vertex"]  # an expert with nothing to go by answers as `majority` does
        for by_expert in filter(None, (board["baselines"], board["kept_picks"], model["withdrawn"])):
            by_expert["push"] = by_expert["majority"]
        if model["retraining"]:
            _rename(model["forest_use"], lessons="updates")
            _retraining_to_3(model["retraining"], state)


def _add_inputs(model: State) -> None:
    """The blend's newer inputs start with no weight, so a stored engine answers as it did."""
    mixer = model["mixer"]
    old, mixer["inputs"] = mixer["inputs"], LAYOUT.names
    places = [LAYOUT.names.index(name) for name in old]
    variances = np.array([one.variance for one in LAYOUT.inputs])
    for situation in mixer["situations"].values():
        left = np.min(np.diag(situation["covariance"]) / variances[places])  # so they move as slowly as any
        weights, covariance = np.zeros(len(variances)), np.diag(left * variances)
        weights[places], covariance[np.ix_(places, places)] = situation["weights"], situation["covariance"]
        situation |= {"weights": weights, "covariance": covariance}
    if log := model["retraining"] and model["retraining"]["served"]:
        vectors = np.zeros((*log["vectors"].shape[:2], len(LAYOUT.names)))
        vectors[..., places], log["vectors"] = log["vectors"], vectors


def _timeline_to_3(timeline: State) -> None:
    """The stream's pace is read from the dates of its facts."""
    clock, times = timeline["clock"], np.concatenate([ages["times"] for ages in timeline["ages"].values()])
    times = np.sort(times[np.isfinite(times)])
    clock |= {"steps": steps_of(times).tolist(), "producers": [], "first": [len(times), [], []]}
    clock |= {"confirmed": clock["now"], "ticked": clock["now"], "refuted": 0, "leap": None}
    clock |= {"late_share": 0.0, "lateness": 0.0}
    _rename(timeline["ages"], bare="isolated")
    timeline["ages"]["history"] = dict.fromkeys(("firsts", "seconds", "times"), _NONE)


def _retraining_to_3(old: State, state: State) -> None:
    """Classes and roles had columns in the order that they came, and a row's layout followed from that."""
    classes, roles = list(range(min(len(state["vertices"]["classes"]), 16))), list(range(1, old["roles"] + 1))
    selection = dict(zip(("own", "averaged", "tracked"), old["seats"], strict=True))
    selection |= {"classes": classes, "tracked_classes": classes[:4], "roles": roles, "shared_roles": roles}
    regression = {
        name: part.reshape(4, 2, *part.shape[1:]) for name, part in old["hints"].items() if name != "solved"
    }
    dates = old["links"]["dates"]
    if (undated := np.flatnonzero(old["links"]["roles"] == 0)).size:  # those of roles that had no columns
        ages = state["timeline"]["ages"]["links"]
        times = dict(
            zip(
                zip(ages["firsts"].tolist(), ages["seconds"].tolist(), strict=True),
                ages["times"],
                strict=True,
            )
        )
        dates = dates.copy()
        dates[undated] = np.maximum(0, [times[a, b] for a, b in state["links"]["ends"][undated].tolist()])
    serials = 1 + np.arange(len(dates))
    if len(dates):  # the timeline has the links in the order that they came
        ages = state["timeline"]["ages"]["links"]
        serials[np.lexsort(state["links"]["ends"].T)] = 1 + np.lexsort((ages["firsts"], ages["seconds"]))
    old["inputs"] = {
        "selection": Selection()._asdict() | selection,
        "columns": _columns_of_format_2(selection),
        "links": {"dates": dates, "serials": serials, "serial": len(dates)},
        "rows": dict.fromkeys(("vertices", "date", "serial", "time"), _NONE),
        "families": {"neighbour_regression": old["hints"] | regression},
    }
    old["ensemble"] = {name: old[name] for name in ("awake", "online_loss", "mixed_loss", "mixer")} | {
        "excess": 0.0,
        "variance": 0.0,
    }
    old |= {"latest_due": old["due_at"], "drift": None, "registry": None}
    _rename(old, ripening="maturity", served="feature_log")
    log, examples = old["feature_log"], old["examples"]
    _rename(log, mark="sequence", lessons="asked", filled="row_use")
    _rename(examples, mark="sequence")
    examples |= {
        "told": examples["asked"] + 1,
        **dict.fromkeys(("mended", "row", "time", "delay"), 0 * examples["asked"]),
    }
    old["maturity"]["goes_by_date"] = False
    # An update that waits now names its vertex, where it had only the hash.
    hashes = np.frombuffer(hashes_of(map(str, state["names"]["names"] if log["waits"].any() else ())), "<u8")
    vertices = {name_hash: vertex for vertex, name_hash in enumerate(hashes.tolist())}
    log["vertex"] = np.array([vertices.get(each, 0) for each in log["name_hash"].tolist()], int)
    _rename_model(old)
    for request in filter(None, map(old.get, ("pending", "stored", "overtaken"))):
        request["selected_classes"] = list(range(min(len(request["classes"]), 16)))
        request |= {
            "input_names": list(map(_key, request["input_names"])),
            "previous": None,
            "reads_blend": False,
        }


def _bin_trees(holder: State) -> None:
    """A split had a threshold, which NaN never passed."""
    if not (trees := holder["trees"]):
        return
    thresholds, shape = trees.pop("thresholds").ravel(), trees["inputs"].shape
    reads, inputs = np.unique(trees["inputs"].ravel(), return_inverse=True)
    edges, masks = np.full((len(reads), MOST_BINS), np.inf, np.float32), np.zeros(len(inputs), np.int64)
    for place, uppers in enumerate(edges):
        cuts = np.flatnonzero((inputs == place) & (thresholds < np.inf))
        distinct, ranks = np.unique(thresholds[cuts], return_inverse=True)
        uppers[: len(distinct)], masks[cuts] = distinct, np.int64(-2) << ranks
    trees |= {"reads": reads, "edges": edges, "is_categorical": np.zeros(len(reads), bool)}
    trees |= {"inputs": inputs.reshape(shape), "masks": masks.reshape(shape)}


def _rename_model(holder: State) -> None:
    _bin_trees(holder)
    if trees := holder["trees"]:
        _rename(trees, forks="splits")
        trees |= {
            "names": list(map(_key, trees["names"])),
            "gains": np.zeros(len(trees["names"])),
            "evidence": np.zeros((2, 3)),
            "asked": 0,
        }
    if columns := holder["columns"]:
        columns["inputs"] = list(map(_key, columns["inputs"]))


def _key(old: str) -> str:
    family, rest = old.split(".", 1)
    what, *numbers = rest.rsplit(".", 4)
    families = {
        "online": "online",
        "features": "own",
        "hints": "neighbour_regression",
        "memories": "entity_aggregates",
    }
    what = "online_log_odds" if family == "online" else what
    return Column(families.get(family, "neighbourhood"), what, *map(int, numbers)).key


def _columns_of_format_2(selection: State) -> list[str]:
    classes, tracked = selection["classes"], selection["tracked_classes"]
    found = [Column("online", "online_log_odds", label) for label in classes]
    found += [Column("own", "own", feature=feature) for feature in selection["own"]] + [
        Column("own", "features")
    ]
    near = [(what, -1, -1) for what in ("degree", "hop1.least", "hop1.most", "hop1.inflow")]
    for hop in ("hop1", "hop2"):
        near += [(f"{hop}.log_degree", -1, -1), (f"{hop}.labelled", -1, -1)]
        near += [(f"{hop}.{what}", label, -1) for what in ("count", "share") for label in classes]
        near += [(f"{hop}.mean", -1, feature) for feature in selection["averaged"]] + [
            (f"{hop}.features", -1, -1)
        ]
    found += [Column("neighbourhood", *fields) for fields in near]
    if selection["own"]:
        found += [
            Column("neighbour_regression", f"hint.{w}", n) for n in tracked for w in ("least", "most", "mean")
        ]
    of_rows = "rows rows_hour rows_day rows_week rows_month since_last since_first"
    of_rows += " labelled labelled_week since_labelled"
    of_class = "share share_last_2 share_last_8 share_day share_week share_month since run since_run"
    of_feature = "mean_day mean_week mean_month over_mean_month over_mean"
    past = [(what, -1, -1) for what in of_rows.split()]
    past += [(what, label, -1) for label in tracked for what in of_class.split()]
    past += [(what, -1, feature) for feature in selection["tracked"] for what in of_feature.split()]
    for role in selection["roles"]:
        found += [Column("entity_aggregates", *fields, role, others) for others in (0, 1) for fields in past]
    return [column.key for column in found]
