"""`python -m lanewise`."""

import sys

from lanewise._cli.commands import main

if __name__ == "__main__":
    sys.exit(main())
