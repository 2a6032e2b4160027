"""Side-by-side measurements of zero and its peers. Run `python -m benchmarks --help`."""
