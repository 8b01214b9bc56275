"""The models by name, and which of them fit the data."""

from collections.abc import Sequence
from typing import Any

from sapflow.events.errors import brief
from sapflow_protocols.errors import InputError
from sapflow_protocols.evaluation.models.committee import Committee
from sapflow_protocols.evaluation.models.engine import EngineModel
from sapflow_protocols.evaluation.models.labprop import LabelPropagation
from sapflow_protocols.evaluation.models.majority import Majority
from sapflow_protocols.evaluation.models.plugin import Plugin
from sapflow_protocols.evaluation.models.troll_trust import TrollTrust
from sapflow_protocols.evaluation.models.wta import WeightedTreeAlgorithm
from sapflow_protocols.evaluation.predictor import Context, Predictor
from sapflow_protocols.plugins import import_callable

VERTEX_MODELS = ("blend", "shazoo", "dprop", "push", "vote", "wta", "labprop", "majority")
SIGN_MODELS = ("blend", "troll-trust", "majority")
COMMITTEES = ("blend", "shazoo", "dprop", "wta")
_OWN: dict[str, type[Predictor]] = {
    "wta": WeightedTreeAlgorithm,
    "labprop": LabelPropagation,
    "majority": Majority,
    "troll-trust": TrollTrust,
}


def is_built_in(model: Any) -> bool:
    return model in VERTEX_MODELS or model in SIGN_MODELS


def make_model(model: Any, context: Context) -> Predictor:
    """`model` is a name, a MODULE:CLASS reference, or a user's class."""
    if not is_built_in(model):
        make = import_callable(model, "--model") if isinstance(model, str) else model
        return Plugin(_name_of(model), make, context)
    if model in _OWN:
        return _OWN[model](context)
    if model in ("shazoo", "dprop"):
        return Committee(context, model)
    return EngineModel(context, model)


def chosen(models: Sequence[Any], signed: bool, tree_kind: str) -> dict[str, Any]:
    """The wanted models by the name that results give them; all that fit if none is wanted."""
    fitting = SIGN_MODELS if signed else VERTEX_MODELS
    if signed and tree_kind != "engine":
        raise InputError(f"the tree kind {tree_kind} is for vertex models, not for signs")
    if not models:
        return {name: name for name in fitting if name != "blend" or tree_kind == "engine"}
    found: dict[str, Any] = {}
    for model in models:
        _check(model, signed, tree_kind)
        if found.setdefault(_name_of(model), model) != model:
            raise InputError(f"two models are named {_name_of(model)}")
    return found


def _check(model: Any, signed: bool, tree_kind: str) -> None:
    fitting = SIGN_MODELS if signed else VERTEX_MODELS
    if isinstance(model, str) and ":" in model:
        import_callable(model, "--model")
    elif model in ("cccc", "tree"):
        raise InputError(f"model {model} chooses the signs that it sees, so it needs the protocol active")
    elif not is_built_in(model) and not callable(model):
        raise InputError(
            f"unknown model {brief(model)}: choose from {', '.join(VERTEX_MODELS)};"
            f" for signs {', '.join(SIGN_MODELS)}; with the protocol active also cccc and tree;"
            " or give MODULE:CLASS"
        )
    elif is_built_in(model) and model not in fitting:
        has, lacks = ("signs", "vertex labels") if signed else ("vertex labels", "signs")
        raise InputError(f"model {model} predicts {lacks}, but the data has {has}: try {', '.join(fitting)}")
    elif model == "blend" and tree_kind != "engine":
        raise InputError(f"model blend runs only on the engine's forests, not on the tree kind {tree_kind}")


def _name_of(model: Any) -> str:
    if isinstance(model, str):
        return model
    name = getattr(model, "__name__", type(model).__name__)
    return f"{model.__module__}:{name}" if is_built_in(name) else name
