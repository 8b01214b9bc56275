"""What changes nothing: explanations, scans, a vertex's page, the summary, the export."""

from typing import Any

from sapflow.events.answers import Prediction


def explain(task: Any, answer: Prediction, subject: Any) -> None:
    """Add the explanation to an answer, whose vertex or pair its task has just consulted."""
    from sapflow.reads.sign_reasons import explain_sign
    from sapflow.reads.vertex_reasons import explain_vertex

    (explain_sign if answer.edge else explain_vertex)(task, answer, subject)
