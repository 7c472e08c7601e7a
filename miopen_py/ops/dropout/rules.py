"""Why MIOpen runs no dropout."""

from ...family import Rule

RULES = [
    Rule(
        id="dropout-mask",
        message="MIOpen's dropout keeps a generator for each GPU thread, so it cannot give a mask by seed and index",
        effect="declines",
        code=None,
    )
]
