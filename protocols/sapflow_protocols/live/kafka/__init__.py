"""Kafka as a way in, and as the home of a replicated journal. It is imported only when it is asked for.

PREFIX.events ─▶ partitions ─▶ merging ─▶ bundles ─▶ Intake ─▶ outbox ─▶ PREFIX.answers, .rejected, .alerts
                                                       │
                                        journal_writer ▼
                                                PREFIX.journal ─▶ journal_reader ─▶ a standby's Intake

`consumer` runs the upper line, and `replica` the lower, with `election`. The calls to librdkafka block,
so each part makes them on a thread of its own.
"""
