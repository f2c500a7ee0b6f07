"""Real Kubernetes control planes on loopback, with simulated nodes, for the demo, tests and benchmarks."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
