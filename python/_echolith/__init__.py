"""echolith's native module, and its command. They stand apart from the package, so that a thousand
ranks need not each import NumPy."""

import os
import signal
import sys

from . import native


def main() -> int:
    # Python's own handler would wait for the command to end.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return native.main(sys.argv, os.path.abspath(sys.argv[0]))
