import json
import sys

import pytest
from typer.testing import CliRunner

from manivid3d.cli import app
from manivid3d_core.errors import InputError
from manivid3d_perception.io import realsense


def doctor(*arguments):
    result = CliRunner().invoke(app, ["doctor", *arguments, "--seconds", "0.1", "--json"])
    report = json.loads(result.stdout)
    assert result.exit_code == (0 if report["ok"] else 1)
    return report["ok"], {check["name"]: check for check in report["checks"]}


@pytest.fixture
def bare(monkeypatch):
    """An install from the wheel alone."""
    monkeypatch.delenv("AMENT_PREFIX_PATH", raising=False)
    for module in ("pyrealsense2", "arm_sdk", "airbot_py"):
        monkeypatch.setitem(sys.modules, module, None)


def test_what_is_absent_fails_only_if_the_arguments_need_it(bare):
    healthy, checks = doctor()
    assert healthy
    assert [checks[name]["status"] for name in ("policy", "ros", "realsense")] == [
        "ok",
        *["note"] * 2,
    ]
    healthy, checks = doctor("camera:=realsense", "arm:=arm_sdk", "policy:=nowhere")
    assert not healthy
    failed = {name: check["detail"] for name, check in checks.items() if check["status"] == "fail"}
    assert set(failed) == {"policy", "ros", "realsense", "arm_sdk"}
    assert "manivid3d[realsense]" in failed["realsense"]
    assert "make workspace" in failed["ros"]


def test_a_camera_library_that_raises_is_a_finding(bare, monkeypatch):
    def no_usb():
        raise RuntimeError("could not initialize udev monitor")

    monkeypatch.setattr(realsense, "new_context", no_usb)
    assert "udev monitor" in doctor()[1]["realsense"]["detail"]


def test_a_bad_domain_gets_a_message(ros, monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "abc")
    with pytest.raises(InputError, match="ROS_DOMAIN_ID is not"):
        CliRunner().invoke(app, ["doctor"], catch_exceptions=False)


def test_a_silent_camera_is_explained(ros):
    healthy, checks = doctor("camera:=orbbec")
    assert not healthy
    assert "/camera/depth/image_raw is silent: nothing publishes it" in checks["frames"]["detail"]
    assert checks["dds"]["status"] == "fail" or "stay on this machine" in checks["dds"]["detail"]
