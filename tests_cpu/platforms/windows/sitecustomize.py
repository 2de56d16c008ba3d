"""Gives Python on Windows the signal.alarm with which one runner of the conformance cases ends a worker that hangs."""

import faulthandler
import signal

signal.alarm = lambda seconds: faulthandler.dump_traceback_later(seconds, exit=True)
