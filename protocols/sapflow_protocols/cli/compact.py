from sapflow_protocols.cli.console import AsJson, print_json
from sapflow_protocols.cli.state import State, log_to_stderr


def command(state: State, as_json: AsJson = False) -> None:
    """Shrink a state to one snapshot, so that no file holds what was erased.

    Stop the service first. A kept journal is deleted too, and the record of answers is rewritten.
    """
    from sapflow_protocols.journal.directory import StateDirectory
    from sapflow_protocols.journal.store import Store

    log_to_stderr()
    directory = StateDirectory(state)
    directory.require_state()
    with Store(state) as store:
        before = directory.size()
        store.compact(store.resume({}))
        after = directory.size()
    if as_json:
        print_json({"bytes_before": before, "bytes_after": after})
    else:
        print(f"Compacted to one snapshot: {before:,} bytes before, {after:,} now.")
