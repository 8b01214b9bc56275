"""The service's limits. docs/reference/limits.md states them."""

from sapflow_protocols.journal.records import Refused

MAX_PAYLOAD_BYTES = 8 << 20
MAX_PAYLOAD_EVENTS = 100_000
MAX_PROBABILITIES = 2_000_000  # its questions times their classes
CHARACTERS_A_PROBABILITY = 100  # a class with a longer name counts as several
MAX_QUEUED_MESSAGES = 1024
MAX_QUEUED_BYTES = 64 << 20
MAX_UNSENT_BYTES = 256 << 20  # of replies, for each way in
MAX_SCANS = 4  # at once
CLIENT_SECONDS = 30

TOO_LARGE = Refused(f"the payload is over the limit of {MAX_PAYLOAD_BYTES} bytes: send smaller batches")
TOO_MANY = Refused(f"the payload is over the limit of {MAX_PAYLOAD_EVENTS} events: send smaller batches")
