"""Why MIOpen runs no attention."""

from ...family import Rule

RULES = [
    Rule(
        id="attention-scores",
        message="MIOpen's attention stores all the scores in float32, and has offered no solver for 16-bit data",
        effect="declines",
        code=None,
    )
]
