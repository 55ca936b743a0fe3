"""An SDK's thread, on a clock that the test moves."""

import threading

import numpy as np
import pytest

from manivid3d_driver.arm import ArmError
from manivid3d_driver.arms.sdk import Sdk
from manivid3d_driver.arms.threaded import SdkArm


class Hanging(Sdk):
    def __init__(self):
        self.is_sending, self.may_return = threading.Event(), threading.Event()

    def send(self, positions):
        self.is_sending.set()
        self.may_return.wait(60)

    connect = disconnect = read = acquire = release = lambda _: None


def test_a_jump_of_the_clock_during_a_call_is_not_blamed_on_the_sdk_but_a_wait_is():
    sdk, now = Hanging(), 10.0
    arm = SdkArm(sdk, lambda: now, stall=0.15)
    try:
        arm.acquire()
        arm.send(np.zeros(7))
        assert sdk.is_sending.wait(60)
        for passed in (0, 500, 0.1):
            now += passed
            arm.poll()
        now += 0.1
        with pytest.raises(ArmError, match="has not answered"):
            arm.poll()
    finally:
        sdk.may_return.set()
        arm.close()
