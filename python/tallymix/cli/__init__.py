"""The `tallymix` command."""

import shlex
import sys
import warnings
from collections.abc import Sequence

from cyclopts import CycloptsError

from tallymix.cli.commands import app
from tallymix.cli.report import COMMAND
from tallymix.cli.terminal import complain


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status. A user's mistake is one line on stderr."""
    COMMAND.set(shlex.join(["tallymix", *(sys.argv[1:] if arguments is None else arguments)]))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: complain("warning", str(message))
            app(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        complain("error", f"{error} See --help.")
        return 2
    except BrokenPipeError:
        return 141
    except (ValueError, OSError, ImportError) as error:
        complain("error", str(error))
        return 1
    except MemoryError:
        complain("error", "out of memory; use fewer samples, features or clusters")
        return 1
    except KeyboardInterrupt:
        complain("error", "interrupted")
        return 130
    return 0
