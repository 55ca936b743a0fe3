"""The live page on the ROS graph."""

import re
import sys
import time
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("viser")
pytest.importorskip("playwright")
pytest.importorskip("rclpy")
pytest.importorskip("manivid3d_msgs.msg")
sys.path.append(str(Path(__file__).parent))

from diagnostic_msgs.msg import DiagnosticArray
from manivid3d_msgs.action import RunTask
from manivid3d_msgs.msg import AlignedCloud
from playwright.sync_api import expect
from rclpy.action import ActionServer, CancelResponse
from rclpy.task import Future
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from std_srvs.srv import Trigger
from view_browser import button, chromium, click_pixel, open_page

from manivid3d import graph
from manivid3d.bringup import running_graph
from manivid3d.nodes.view import GraphCell, ViewSettings
from manivid3d.view.cell import GONE, Goal, Order
from manivid3d_core.bundles import locate
from manivid3d_core.errors import InputError
from manivid3d_core.ros import messages, qos
from manivid3d_core.ros.health import Health
from manivid3d_core.transforms import apply, invert
from manivid3d_description.model import find_robot
from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
from manivid3d_sim.grasping.episodes import PickTask, Stock, give_order

ROOT = Path(__file__).parents[3]
expect.set_options(timeout=120_000)


def nodes(**given):
    return {node.executable: node for node in graph.nodes(given, ROOT / "config")}


def test_with_the_page_nothing_starts_by_itself_and_its_death_ends_the_graph():
    started = nodes(task="pick", view="true", view_port="0")
    assert not started["pick"].parameters["autostart"] and started["sim"].parameters["endless"]
    assert started["view"].parameters["port"] == 0 and not started["view"].optional
    replayed = nodes(view="true", replay=__file__)
    assert replayed["view"].parameters["replay"]
    assert replayed["play"].parameters["awaits"] == graph.WATCHER
    for wrong in ({"view_port": "80"}, {"view": "true", "view_port": "70000"}):
        with pytest.raises(InputError, match="view_port"):
            nodes(**wrong)


def test_a_page_that_goes_away_cancels_its_goal_and_its_way_home(probe):
    """The driver and the policy are stand-ins, which note what they are told."""
    node, told, is_there, ended = probe.node, [], [True], Future()
    driver, policy = Health(node), Health(node)
    reports = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
    for name, health in (("driver", driver), ("policy", policy)):

        def renamed(report, name=name):
            report.status[0].name = f"/{name}"
            reports.publish(report)

        health._out = type("Renaming", (), {"publish": staticmethod(renamed)})
    for name in ("driver/home", "driver/cancel", "driver/stop", "run_task/confirm"):
        answer = lambda *_, name=name: told.append(name) or Trigger.Response(success=True)  # noqa: E731
        node.create_service(Trigger, name, answer)

    async def execute(goal):
        told.append(goal.request)
        asking = node.create_timer(
            0.05, lambda: goal.publish_feedback(RunTask.Feedback(asking=True))
        )
        await ended
        asking.cancel()
        goal.canceled()
        return RunTask.Result(message="cancelled")

    def on_cancel(_):
        ended.set_result(None)
        return CancelResponse.ACCEPT

    server = ActionServer(node, RunTask, "run_task", execute, cancel_callback=on_cancel)
    on_beat = lambda beat: policy.values.update(heartbeat=beat.data)  # noqa: E731
    node.create_subscription(String, "run_task/heartbeat", on_beat, qos.RECENT)
    node.create_timer(0.05, lambda: (driver.publish(), policy.publish()))
    cell, driver.values["state"] = GraphCell(node, locate("pick"), ViewSettings()), "holding"
    ready = [cell._services[name] for name in ("home", "cancel", "stop", "confirm")]
    probe.until(lambda: cell.status.driver and all(each.service_is_ready() for each in ready))

    cell.submit(Order("run", goal=Goal(1, (3.0, 4.0))))
    probe.until(lambda: cell.status.phase == "asking")
    assert told[0].ask and list(told[0].pick) == [3, 4] and len(told) == 1
    cell.submit(Order("confirm", lambda: is_there[0], Goal(1)))
    probe.until(lambda: "run_task/confirm" in told)
    is_there[0] = False
    probe.until(lambda: cell.status.ended == 1 and "driver/cancel" in told)
    assert ended.done() and cell.status.ending == GONE

    told[:], is_there[0] = [], True
    cell.submit(Order("home", lambda: is_there[0]))
    probe.until(lambda: told)
    is_there[0] = False
    probe.until(lambda: told == ["driver/home", "driver/cancel"])
    cell.submit(Order("stop"))
    probe.until(lambda: "driver/stop" in told)
    cell.close()
    server.destroy()


def link_of(probe, running, capfd):
    printed = []

    def link():
        assert running.poll() is None, printed
        printed.append(capfd.readouterr().err)
        return re.search(r"Open (http\S+)", "".join(printed))

    return probe.until(link)[1]


@pytest.mark.slow
def test_the_page_plans_moves_once_confirmed_and_stops_the_real_nodes(probe, capfd):
    """The nodes run in real time, so this needs a machine that is not overloaded."""
    rng, task = episode_rng(Purpose.EVALUATION, 0, 0), PickTask(None, find_robot("airbot-play"))
    task.arrange(Stock(task.robot_model).draw(rng), rng)
    (sim := BatchSim(task, 1, "reference")).reset([0], [rng])
    points = np.array(list(give_order(sim, task, rng, pixels=False).values()))
    frames = probe.record(AlignedCloud, "aligned", qos.NEWEST)
    commands = probe.record(JointState, "joint_command")
    arguments = ["task:=pick", "view:=true", "view_port:=0", "views:=reference"]
    with running_graph(arguments) as running, chromium() as browser:
        page = open_page(browser.new_context(), link_of(probe, running, capfd))
        page.set_default_timeout(120_000)
        expect(page.locator("#passed")).to_have_text("4/4")
        page.get_by_role("tab", name="Drive").click()
        pose = probe.until(lambda: frames and frames[-1].aligned and frames[-1].base_from_camera)
        for point in apply(invert(messages.transform_to_matrix(pose)), points):
            click_pixel(page, (sim.intrinsics(0) @ point)[:2] / point[2], (240, 240))
        expect(button(page, "Confirm and move")).to_be_enabled()
        seen = len(frames)
        probe.until(lambda: len(frames) > seen + 20)
        assert not commands
        button(page, "Confirm and move").click()
        expect(page.locator("#headline")).to_have_text("Reaching for the thing")
        page.keyboard.press("Escape")
        expect(page.locator("#headline")).to_have_text("Stopped")
        for name in ("Reset", "Enable", "Home"):
            time.sleep(1)  # The driver refuses a reset until the arm has come to rest.
            button(page, name).click()
        expect(page.locator("#headline")).to_have_text("Going to the start pose")
        assert probe.until(lambda: commands)
        page.get_by_role("tab", name="Simulation").click()
        button(page, "Shuffle the table").click()
        states = probe.record(JointState, "sim/joint_states")
        probe.until(lambda: states and states[-1].header.frame_id == "scene 1")


@pytest.mark.slow
def test_a_replay_waits_for_the_page_and_offers_no_orders(probe, capfd):
    bag = Path(__file__).parent / "released/v1/recording.mcap"
    with running_graph([f"replay:={bag}", "view:=true", "view_port:=0"]) as running:
        reports = probe.record(DiagnosticArray, "/diagnostics")
        link = link_of(probe, running, capfd)
        probe.until(lambda: any(graph.WATCHER in each.status[0].message for each in reports))
        with chromium() as browser:
            page = open_page(browser.new_context(), link)
            expect(page.locator("#picture[width]")).to_be_visible()
            expect(page.locator("#subject")).to_contain_text("recording")
            expect(button(page, "Home")).to_be_hidden()
            assert running.wait().status == 0
