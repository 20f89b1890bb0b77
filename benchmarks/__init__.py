"""Benchmarks. Their methods and results are in docs/: performance.md, retrieval.md, judge.md and operator.md."""
