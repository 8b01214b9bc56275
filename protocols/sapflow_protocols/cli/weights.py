"""`sapflow weights`: training weights for a list of pairs."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sapflow_protocols.cli.console import (
    AsJson,
    Rejections,
    Strict,
    check_standard_output,
    print_json,
    table,
    warn,
)
from sapflow_protocols.cli.reading import reading_from, show_report, with_pair_reading_options
from sapflow_protocols.formats.output import is_standard_output


@with_pair_reading_options
def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A list of pairs, one example a row.")],
    method: Annotated[
        str, typer.Option(metavar="fptas|grid|matching|equal", help="grid is for small graphs.")
    ] = "fptas",
    beta: Annotated[float, typer.Option(metavar="B", help="The models' complexity: 0 to below 1.")] = 0.5,
    delta: Annotated[
        float, typer.Option(metavar="D", help="The chance that the risk bound fails: above 0 to 1.")
    ] = 0.05,
    epsilon: Annotated[float, typer.Option(metavar="E", help="The gap to prove: above 0 to 1.")] = 0.01,
    max_sweeps: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="The limit on passes over the pairs. By default their number sets it."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write CSV of source,target,weight.")
    ] = None,
    strict: Strict = False,
    as_json: AsJson = False,
    *,
    reading_options: dict[str, Any],
) -> None:
    """Weigh examples that share vertices, so that hubs do not dominate training."""
    from sapflow.models import weights as weighting
    from sapflow_protocols.formats.files import read_pairs
    from sapflow_protocols.weighing import summary, write_weights

    weighting.check_parameters(beta, delta, epsilon, method, max_sweeps)
    piped = is_standard_output(out)
    check_standard_output(out, as_json)
    rejections = Rejections(strict)
    pairs = read_pairs(file, reading_from(reading_options))
    show_report(pairs.report, rejections)
    if not len(pairs.sources):
        raise pairs.report.error("has no pairs to weigh")
    program = weighting.Program(pairs.sources, pairs.targets, beta, delta)
    result = weighting.solve_program(program, epsilon, method, max_sweeps)
    if message := weighting.shortfall(result):
        warn(f"sapflow: {message}")
    if out is not None:
        write_weights(out, pairs, result.weights, inputs=[file])
    if not piped:
        facts = {"beta": beta, "delta": delta, "rejected": rejections.count}
        figures = summary(pairs, program, result) | facts
        print_json(figures) if as_json else print(_readable(figures))
    rejections.exit_if_any()


def _readable(figures: dict[str, Any]) -> str:
    methods = {figures["method"]: figures} | figures["baselines"]
    rows = [
        (name, f"{row['objective']:.5g}", f"{row['effective_size']:,.1f}") for name, row in methods.items()
    ]
    return (
        f"Pairs: {figures['pairs']:,}. Vertices: {figures['vertices']:,}.\n\n"
        f"{table(('method', 'objective', 'effective sample size'), rows)}\n\n"
        f"No weights have an objective below {figures['lower_bound']:.5g}, "
        f"so {figures['method']} is within {figures['gap']:.2%} of the best."
    )
