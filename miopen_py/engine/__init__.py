"""Takes any family's call from its arguments to its launch. Ops, plans, `explain` and the frameworks all come this way.

arguments -> bind -> Call -> Problem -> choose (cached) -> staging -> launch (cached)
"""

from .dispatch import run

__all__ = ["run"]
