"""Conda environments that compute on your NVIDIA GPU, or the reason why none can."""

__version__ = "0.2.0"
