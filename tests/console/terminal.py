"""A real pseudo-terminal, and an emulator that says what a person would see on it."""

import contextlib
import os
import termios
import threading

import anyio.to_thread
import pyte

ROWS, COLUMNS = 50, 100


class Display:
    def __init__(self, rows=ROWS, columns=COLUMNS):
        self.screen = pyte.Screen(columns, rows)
        self.raw = b""
        self._stream = pyte.ByteStream(self.screen)
        self._changed = threading.Condition()

    def write(self, data):
        with self._changed:
            self.raw += data
            self._stream.feed(data)
            self._changed.notify_all()

    def flush(self):
        """With `write`, this makes it a log file for pexpect."""

    @property
    def text(self):
        with self._changed:
            return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    def wait_for(self, text):
        with self._changed:
            assert self._changed.wait_for(lambda: text in self.text, 30), f"No {text!r} in:\n{self.text}"


class Terminal(Display):
    """For a console in this process."""

    def __init__(self):
        super().__init__()
        self._master, slave = os.openpty()
        termios.tcsetwinsize(slave, (ROWS, COLUMNS))
        self.input = os.fdopen(slave, encoding="utf-8")
        self.output = os.fdopen(os.dup(slave), "w", encoding="utf-8")
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        with contextlib.suppress(OSError):
            while data := os.read(self._master, 65536):
                self.write(data)

    def type(self, keys):
        os.write(self._master, keys.encode())

    async def shows(self, text):
        await anyio.to_thread.run_sync(self.wait_for, text)

    async def answer(self, prompt, keys):
        await self.shows(f"╰─ {prompt}")
        self.type(keys)

    @property
    def is_cooked(self):
        return bool(termios.tcgetattr(self.input)[3] & termios.ICANON)

    def close(self):
        self.input.close()
        self.output.close()
        self._reader.join()
        os.close(self._master)
