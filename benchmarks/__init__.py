"""Speed and memory: ``python -m benchmarks``. Each module in `rows` lists its `ROWS`."""
