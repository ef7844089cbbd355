"""Timings of xmsa beside its peers. Run ``python -m benchmarks.<topic> --help``."""
