"""Kafka as a way in, and as the home of a replicated journal. It is imported only when it is asked for.

PREFIX.events ─▶ partitions ─▶ merging ─▶ bundles ─▶ Intake ─▶ outbox ─▶ PREFIX.answers, .rejected, .alerts
                                                       │
                                        journal_writer ▼
                                                PREFIX.journal ─▶ journal_reader ─▶ a standby's Intake

`consumer` runs the upper line, and `replica` the lower, with `election`. The calls to librdkafka block,
so each part makes them on a thread of its own.

The code relies on these facts, from the documentation of Kafka 4.1 and of librdkafka. The tests exercise
those with a star.

- `init_transactions` fences earlier producers of the same id, aborts their open transaction, and awaits one
  that is being committed.* So it does no harm if two services believe that they lead.
- `commit_transaction` may go on after a time-out, and a second call resumes it. So only a failure in that
  call leaves events in doubt.
- `read_committed` hides aborted records,* so a standby never applies half an entry.
- A silent member leaves its group after `session.timeout.ms`.* By default a broker allows no less than 6 s,
  which is therefore the least time of a takeover.
- An idempotent producer keeps order through retries, and waits for all copies in sync. So answers are in
  order, and an entry outlives a broker.
- A `message.timeout.ms` of 0 never gives up,* so answers wait for a broker that is restarting.
- Committed offsets expire after 7 days, and go with their topic. So the state says where to go on, and the
  group does not.
- A transactional id expires after 7 idle days. The hourly snapshot keeps it alive.
- A broker takes batches of up to 1 MiB, and frees its disk by whole segments. So entries go in parts of
  512 KiB,* and segments close within an hour.
- A consumer checks no checksums unless it is told to, so `check.crcs` is set.
"""
