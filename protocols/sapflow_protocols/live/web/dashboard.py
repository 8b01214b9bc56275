"""The dashboard: one self-contained page, and the two calls that it makes."""

import base64
import hashlib
from importlib import resources
from typing import TYPE_CHECKING, Any

from sapflow import Engine

if TYPE_CHECKING:
    from sapflow_protocols.live.service import Service


def page() -> tuple[str, str]:
    """The HTML, and a content security policy that lets only its own script and style run."""
    folder = resources.files(__package__) / "page"
    html, style, script = ((folder / f"dashboard.{end}").read_text("utf-8") for end in ("html", "css", "js"))
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    html = html.replace("<style></style>", f"<style>{style}</style>")
    return html.replace("<script></script>", f"<script>{script}</script>"), policy


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def status(service: "Service") -> dict[str, Any]:
    assert service.intake is not None
    engine = service.intake.engine
    return {
        "status": service.status(),
        "model": engine.options.model,
        "summary": engine.summary(),
        "queue": service.intake.depth,
        "history": list(service.monitor.history),
        "rejections": list(service.monitor.rejections),
        "retraining": {"every": engine.options.retrain_every, "activity": service.retrainer.activity()},
    }


def ask(engine: Engine, vertex: str, to: str) -> dict[str, Any]:
    """An explained answer that leaves no trace, and so needs no place in the journal."""
    if to:
        return engine.predict_edge(vertex, to, explain=True, record=False).to_dict()
    return engine.predict(vertex, explain=True, record=False).to_dict()
