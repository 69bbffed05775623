#!/usr/bin/python3
"""Validate one eventlog with weft's reader and with GHC's: the WEFT_RANDOM_JUDGE of tests/trust/random.c."""
import sys
from pathlib import Path

from eventlogs import assert_valid

assert_valid(Path(sys.argv[1]))
