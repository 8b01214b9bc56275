"""Ways to drive the engine. The names listed here are public; submodules are not."""

from typing import TYPE_CHECKING

from sapflow.lazy import lazy_names

if TYPE_CHECKING:
    from sapflow_protocols.backtesting.harness import backtest as backtest
    from sapflow_protocols.evaluation.harness import evaluate as evaluate
    from sapflow_protocols.journal.snapshot import load as load
    from sapflow_protocols.journal.snapshot import save as save

__getattr__ = lazy_names()
