"""The servos' serial bus. The Feetech SDK makes and parses the packets."""

import errno
import fcntl
import os
import termios
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import scservo_sdk as sdk
import serial
from scservo_sdk import PacketHandler  # another distribution has a module of this name without it

from manivid3d_driver.so101.registers import Register, Reply

_BAUD_RATE = 1_000_000  # what LeRobot sets every servo to
_LITTLE_ENDIAN = 0  # the SDK's name for the STS series' byte order
_WAIT = 0.005  # seconds for which one read of the port may sleep
_FRAMING = 6  # the bytes of a reply that are not data


class _Port(sdk.PortHandler):  # type: ignore[misc]
    """The SDK's own port spins while it waits, keeps late replies, and lets other programs in."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.ser = serial.Serial(path, _BAUD_RATE, timeout=_WAIT, exclusive=True)
        # LeRobot heeds no lock, and switches the torque off as it connects.
        fcntl.ioctl(self.ser, termios.TIOCEXCL)

    def closePort(self) -> None:
        with suppress(OSError):  # The device may be gone.
            fcntl.ioctl(self.ser, termios.TIOCNXCL)
        self.ser.close()

    def clearPort(self) -> None:
        self.ser.reset_input_buffer()

    def writePort(self, packet: list[int]) -> int:
        # The port does not block, so a full one raises at once. With a time limit, pyserial would
        # also fail a packet that was sent, whenever this process had been paused for that long.
        return os.write(self.ser.fileno(), bytes(packet))

    def readPort(self, length: int) -> bytes:
        # The SDK checks its deadline only when bytes are lacking, so endless noise would hang it.
        return b"" if self.isPacketTimeout() else bytes(self.ser.read(length))


class Bus:
    """Opens the port at `path`, and no other. A port that fails raises `OSError`."""

    def __init__(self, path: str, timeout: float) -> None:
        """The servos have `timeout` seconds to reply."""
        if user := _user_of(path):
            raise ConnectionError(f"{path} is in use by {user}; close that program")
        try:
            self._port = _Port(path)
        except serial.SerialException as error:
            raise ConnectionError(f"cannot open {path}: {_advice(error)}") from None
        self._packets, self._timeout = PacketHandler(_LITTLE_ENDIAN), timeout

    def close(self) -> None:
        self._port.closePort()

    def read(self, ids: Sequence[int], first: Register, last: Register) -> dict[int, Reply]:
        """The registers from `first` to `last`, of each servo whose reply is whole and in time."""
        port, size = self._port, last.address + last.size - first.address
        self._check(self._packets.syncReadTx(port, first.address, size, list(ids), len(ids)))
        port.setPacketTimeoutMillis(1000 * self._timeout)  # The SDK's own is known to be short.
        replies: dict[int, Reply] = {}
        while True:
            # The SDK's GroupSyncRead drops the status byte, and does not check a reply's length.
            packet, result = self._packets.rxPacket(port)
            if result == sdk.COMM_SUCCESS and len(packet) == size + _FRAMING:
                servo, data = packet[sdk.PKT_ID], bytes(packet[sdk.PKT_PARAMETER0 : -1])
                if servo == ids[0]:  # Servos reply in turn, so any before it were late replies.
                    replies.clear()
                if servo in ids:
                    replies[servo] = Reply(packet[sdk.PKT_ERROR], first.address, data)
            if len(replies) == len(ids) or port.isPacketTimeout():
                return replies

    def write(self, register: Register, values: Mapping[int, int]) -> None:
        """Send each servo, by its ID, a value that is not negative. No servo acknowledges it."""
        if not values:
            return
        address, size = register.address, register.size
        data = [
            b for servo, value in values.items() for b in (servo, *value.to_bytes(size, "little"))
        ]
        self._check(self._packets.syncWriteTxOnly(self._port, address, size, data, len(data)))

    def _check(self, result: int) -> None:
        if result != sdk.COMM_SUCCESS:
            raise ConnectionError(self._packets.getTxRxResult(result))


def _user_of(path: str) -> str:
    """A process that has the port open, or "". Linux would let us share it, and garble both."""
    device = os.path.realpath(path)
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It has ended, or is another user's.
            if any(str(file.readlink()) == device for file in _open_files(process)):
                return f"{(process / 'comm').read_text().strip()} (process {process.name})"
    return ""


def _open_files(process: Path) -> list[Path]:
    return [file for file in (process / "fd").iterdir() if file.is_symlink()]


def _advice(error: OSError) -> str:
    if error.errno == errno.ENOENT:
        return "there is no such port; is the USB cable plugged in?"
    if error.errno == errno.EACCES:
        return "permission denied; run `sudo usermod -aG dialout $USER`, and log in again"
    if error.errno in (errno.EBUSY, errno.EWOULDBLOCK):
        return "it is in use; close the other program"
    return str(error)
