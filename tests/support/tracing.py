"""Python 3.11 lets one thread at a time set a trace function, and raises in any other.

Coverage sets one in each new thread, and our audit hook can make that take long enough for two to meet. The
second thread then dies before it runs, and its test hangs.
"""

import sys
import time


def let_threads_take_turns():
    settrace = sys.settrace

    def settrace_in_turn(function):
        while True:
            try:
                return settrace(function)
            except RuntimeError as error:
                if "while another trace function is being installed" not in str(error):
                    raise
                time.sleep(0.001)

    if sys.version_info < (3, 12):
        sys.settrace = settrace_in_turn
