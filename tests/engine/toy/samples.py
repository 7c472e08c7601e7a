from miopen_py.family import call_of

from . import scaled_sum


def examples(style):
    yield call_of(scaled_sum, [style.tensor(2, 4, 6, 6)] * 2, scale=0.5)


def checks(style):
    yield call_of(scaled_sum, [style.tensor(3, 5, 7)] * 3)
