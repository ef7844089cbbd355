"""Installs the stand-in, and runs a command in which ``import cupy`` gives it, unless there is a card."""

import argparse
import os
import sys
from pathlib import Path

from . import installation


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.cupy_on_cpu", description=__doc__)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="such as: xmsa demo --backend cupy")
    command = parser.parse_args().command
    settings = dict(os.environ)
    if not installation.has_real_cupy():
        if reason := installation.unsupported():
            print(reason, file=sys.stderr)
            return int(bool(command))
        installation.install()
        settings = installation.environment()
    if command:
        settings["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), settings["PATH"]])
        os.execvpe(command[0], command, settings)
    return 0


if __name__ == "__main__":
    sys.exit(main())
