from miopen_py.family.gradient import Gradient

from . import scaled_sum


def _of_sum(step, dy):
    return {"terms": [step.apply(scaled_sum, [dy], **step.parameters)] * len(step.shapes["terms"])}


GRADIENTS = {scaled_sum: Gradient(_of_sum, uses=lambda parameters: {"terms": []})}
