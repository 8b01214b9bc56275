from .backtesting.harness import backtest as backtest
from .evaluation.harness import evaluate as evaluate
from .journal.snapshot import load as load
from .journal.snapshot import save as save
