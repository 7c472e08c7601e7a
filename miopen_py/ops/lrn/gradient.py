"""The first derivative of local response normalization."""

from ...family.gradient import by_op
from . import local_response_norm, local_response_norm_backward

GRADIENTS = {local_response_norm: by_op(local_response_norm_backward, of=["x"], saved=["x"])}
