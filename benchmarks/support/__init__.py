"""What the benchmarks share: inputs, clocks, floors and peers."""
