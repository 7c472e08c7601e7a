"""The known failures by id, and the incidents in some lines."""

from miopen_py.debug import messages
from miopen_py.debug.failures import FAILURES

TABLE = {failure.id: failure for failure in FAILURES}


def read(*lines):
    reader = messages.Messages()
    for number, line in enumerate(lines, 1):
        reader.read(number, line)
    return reader.incidents()
