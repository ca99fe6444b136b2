"""The back end for the ZeroClaw daemon."""

from handrail.zeroclaw._agent import ZeroClaw

__all__ = ["ZeroClaw"]
