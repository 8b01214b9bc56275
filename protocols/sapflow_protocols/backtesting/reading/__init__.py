"""From a user's table, and the files that go with it, to rows in time order.

Each file is read twice, a block at a time: first for what its columns hold (`profiles`), and then for its
values (`cells`). Those wait on disk, where DuckDB joins and sorts them (`labels`, `joins`, `rows`).
"""
