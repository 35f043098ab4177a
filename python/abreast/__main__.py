"""The `abreast` command."""

import signal
import sys

from abreast._native import run_command


def main() -> int:
    """Runs the command line, and returns the exit status."""
    # Python's own handler for SIGINT only sets a flag, which no Python code looks at until the command has
    # ended. So Ctrl-C would do nothing in a subcommand that has no handler of its own.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command(["abreast", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
