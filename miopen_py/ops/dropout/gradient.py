"""Dropout is linear, so it has derivatives of every order."""

from ...family.gradient import by_op
from . import dropout, dropout_backward

GRADIENTS = {
    dropout: by_op(dropout_backward, of=["x"], saved=[]),
    dropout_backward: by_op(dropout, of=["dy"], saved=[]),
}
