"""Ctrl-C and SIGTERM wait until the state can be saved, but not for an environment that hangs."""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

NUMBERS = (signal.SIGINT, signal.SIGTERM)
GRACE_SECONDS = 5.0


class Signals:
    def __init__(self) -> None:
        self.caught: list[int] = []
        self.interruptible = False  # whether an error raised now would leave a state that can be saved
        self._overdue, self.done = False, threading.Event()

    def hold(self, number: int, frame: object) -> None:
        """A second Ctrl-C does not wait."""
        if (self.caught and number == signal.SIGINT) or (self._overdue and self.interruptible):
            raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
        self.caught.append(number)

    def watch(self, wakeup: socket.socket) -> None:
        """In a thread of its own. It interrupts a call that hangs or, if that cannot be done, ends the process."""
        while (received := wakeup.recv(1)) and received[0] not in NUMBERS:
            pass
        while received and not self.done.wait(GRACE_SECONDS):
            if self.interruptible and self._overdue:
                os._exit(128 + received[0])
            if self.interruptible:
                self._overdue = True
                if hasattr(signal, "pthread_kill"):
                    signal.pthread_kill(threading.main_thread().ident or 0, received[0])


@contextmanager
def deferred_signals() -> Iterator[Signals]:
    """Hold them back until the block ends."""
    signals = Signals()
    numbers = NUMBERS if threading.current_thread() is threading.main_thread() else ()
    before = {n: signal.signal(n, signals.hold) for n in numbers if signal.getsignal(n) not in (None, signal.SIG_IGN)}
    try:
        with _watched(signals) if before else nullcontext():
            yield signals
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if signals.caught and before[signal.Signals(signals.caught[0])] == signal.SIG_DFL:
        raise SystemExit(128 + signals.caught[0])  # the default action would skip the caller's clean-up
    if signals.caught:
        signal.raise_signal(signals.caught[0])


@contextmanager
def _watched(signals: Signals) -> Iterator[None]:
    """No handler runs while a call into C hangs, but the signal's number still reaches the wake-up socket."""
    receiver, sender = socket.socketpair()
    with receiver, sender:
        sender.setblocking(False)
        before = signal.set_wakeup_fd(sender.fileno(), warn_on_full_buffer=False)
        (watcher := threading.Thread(target=signals.watch, args=(receiver,), daemon=True)).start()
        try:
            yield
        finally:
            signal.set_wakeup_fd(before)
            signals.done.set()
            sender.shutdown(socket.SHUT_WR)
            watcher.join()
