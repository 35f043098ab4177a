"""The `abreast` command."""

import signal
import sys

from abreast._native import run_command


def main() -> int:
    """Runs the command line, and gives the exit status."""
    # Python's own handler would only note the signal, for code that does not run until the command is over.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command(["abreast", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
