"""The live page in a real browser. Each test steps the simulator itself, so nothing is timed."""

import json
import shlex
import socket
import sys
import threading
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from http.client import HTTPConnection
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

pytest.importorskip("viser")
pytest.importorskip("playwright")
sys.path.append(str(Path(__file__).parent))

import msgspec
import viser
from playwright.sync_api import expect
from view_browser import button, chromium, click_pixel, open_page, program
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from manivid3d.cli import main
from manivid3d.view.captures import Captures
from manivid3d.view.cell import GONE, Goal, Order, Status
from manivid3d.view.gate import TOKEN, Gate
from manivid3d.view.guide import Guide
from manivid3d.view.picture import draw_picture
from manivid3d.view.pointing import mark_in_image
from manivid3d.view.server import Server
from manivid3d.view.sight import Sight
from manivid3d.view.simulated import SimulatedCell
from manivid3d_core.bundles import locate
from manivid3d_core.errors import InputError
from manivid3d_core.transforms import apply, invert
from manivid3d_description.load.joint_lists import parse_applied, parse_readings
from manivid3d_perception.camera import Frame
from manivid3d_perception.readers import read_frame
from manivid3d_sim.grasping.clearing import in_box
from manivid3d_sim.sensors.pointing import point_on

SIZE = 400, 300
PATIENCE = 120.0  # seconds before a wait counts as a hang
CONFIRM = "Confirm and move"
MARKUP = '<img src=x onerror="window.ran=1">{1+1}'
expect.set_options(timeout=1000 * PATIENCE)


class Rig:
    """A server, and the simulator behind it."""

    def __init__(self, cell, folder):
        self.cell, self._folder, self._running = cell, folder, ExitStack()
        self.table = cell.sim
        self.start(0)

    def start(self, port):
        self.gate = self._running.enter_context(Gate(port))
        self.server = self._running.enter_context(Server(self.cell, self.gate, self._folder, 1e4))
        self.desk, self.link = self.server.desk, self.gate.link

    def stop(self):
        self._running.close()

    @property
    def joints(self):
        return self.cell.sim.state.joints[0].copy()

    def wait(self, condition):
        """The simulator stands still meanwhile."""
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, (self.cell.status, self.cell.notice)
            time.sleep(0.005)

    def run(self, until, ticks=400):
        for _ in range(ticks):
            if until():
                return
            self.cell.tick()
        pytest.fail(f"after {ticks} ticks: {self.cell.status}, {self.cell.notice}")

    def show(self):
        """One tick, which the open pages are shown."""
        self.wait(lambda: self.cell._is_wanted.is_set() and self.cell._sights.empty())
        self.cell.tick()
        self.wait(
            lambda: self.desk.sight.frame and self.desk.sight.frame.nanoseconds == self._stamp
        )

    @property
    def _stamp(self):
        return round(self.cell.sim.seconds[0] * 10 - 1) * 100_000_000

    def obey(self):
        self.wait(lambda: self.cell._orders)
        self.cell.tick()

    def press(self, page, name):
        button(page, name).click()
        self.obey()

    def pixels(self):
        """Of the first thing and of the box, by the simulator's own state."""
        sim = self.cell.sim
        box = sim.state.props["0-box"].position * (1, 1, 0)
        u, v, z = sim.intrinsics(0) @ apply(invert(sim.base_from_camera[0, 0]), box)[0]
        return point_on(sim, 0, 1)[0], (u / z, v / z)

    def plan(self, page):
        self.show()
        for pixel in self.pixels():
            click_pixel(page, pixel, SIZE)
        self.obey()
        self.run(lambda: self.cell.status.phase == "asking")

    def set_off(self, page):
        """Until the arm is well on its way."""
        self.plan(page)
        self.press(page, CONFIRM)
        self.run(lambda: self.cell.status.doing == "reaching" and self.travel(1) > 0.02)

    def travel(self, ticks):
        """Radians by which a joint moves, at most, in so many ticks."""
        start, most = self.joints, 0.0
        for _ in range(ticks):
            self.cell.tick()
            most = max(most, np.abs(self.joints - start).max())
        return most

    def turn_away(self):
        """As if by hand, so that the way home is long."""
        for _ in range(12):
            self.cell._servos.command = self.joints + 0.1 * np.eye(7)[0]
            self.cell.tick()
        self.travel(3)

    def comes_to_rest(self):
        self.travel(6)
        return self.travel(8) < 1e-3 and not in_box(self.cell.sim).any()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(TOKEN, "a-token-that-outlasts-the-server")
        rig = Rig(SimulatedCell(locate("pick"), None, 0, SIZE), tmp_path_factory.mktemp("captures"))
        yield rig
        rig.stop()


@pytest.fixture
def rig(shared, monkeypatch):
    """At the first table, with no page open. That table is reused, as drawing one is slow."""
    cell, table = shared.cell, shared.table
    shared.wait(lambda: not cell.is_watched)
    cell.status, cell.notice = Status(), ""
    cell._orders.clear()

    def same_table(*_):
        table.reset([0], [np.random.default_rng(0)])
        return table

    monkeypatch.setattr("manivid3d.view.players.table_to_clear", same_table)
    cell._stage(cell.outfit, cell._player)
    cell.tick()
    cell.tick()
    return shared


@pytest.fixture(scope="module")
def browser(request):
    if not program():
        (pytest.fail if request.config.getoption("--require-ros") else pytest.skip)("no Chromium")
    with chromium() as running:
        yield running


@pytest.fixture
def tab(browser, rig):
    """Opens the page. Any error of its scripts, or any request to another place, fails the test."""
    context, faults = browser.new_context(viewport={"width": 900, "height": 560}), []
    context.set_default_timeout(1000 * PATIENCE)
    own = (f"http://127.0.0.1:{rig.gate.port}/", "blob:", "data:")
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))

    def new(has_scene=False):
        page = open_page(context, rig.link, has_scene)
        expect(headline(page)).not_to_have_text("Connecting…")
        return page

    yield new
    context.close()
    assert not faults


def headline(page):
    return page.locator("#headline")


def control(rig, route="control", **options):
    options = {"origin": f"http://127.0.0.1:{rig.gate.port}", "proxy": None} | options
    return connect(rig.link.replace("http", "ws") + route, open_timeout=PATIENCE, **options)


def test_a_clicked_thing_goes_to_the_clicked_place_once_confirmed_while_the_camera_moves(rig, tab):
    page, start = tab(), rig.joints
    rig.plan(page)
    expect(headline(page)).to_have_text("The plan is ready")
    assert rig.travel(15) < 0.01 and np.abs(rig.joints - start).max() < 0.01
    rig.show()
    sketch, thing = rig.desk.sight.sketch, rig.cell.sim.state.others.base_from_thing[0, 0, :3, 3]
    assert np.linalg.norm(sketch.path[-1] - thing) < 0.05 and len(sketch.grasp)

    rig.press(page, CONFIRM)
    page.get_by_role("tab", name="Simulation").click()
    page.get_by_label("Camera around").fill("-10")
    rig.wait(lambda: rig.cell.stand.wanted.yaw < 0)
    rig.run(lambda: rig.cell.status.doing == "carrying")
    expect(headline(page)).to_have_text("Carrying the thing")
    rig.run(lambda: rig.cell.status.phase == "idle")
    assert in_box(rig.cell.sim).tolist() == [True, False, False, False]
    assert np.degrees(rig.cell.sim.views[0].yaw) == pytest.approx(-10)
    expect(headline(page)).to_have_text("Done")

    rig.press(page, "Shuffle the table")
    assert not in_box(rig.cell.sim).any()


def test_any_tab_stops_the_arm_in_mid_motion_and_only_reset_and_enable_free_it(rig, tab):
    first, second = tab(), tab()
    second.set_viewport_size({"width": 360, "height": 600})
    second.locator("#legend").scroll_into_view_if_needed()
    expect(button(second, "STOP")).to_be_in_viewport(ratio=1)
    rig.set_off(first)
    expect(headline(second)).to_have_text("Reaching for the thing")
    button(second, "STOP").dispatch_event("pointerdown")
    rig.obey()
    assert rig.comes_to_rest()
    expect(headline(first)).to_have_text("Stopped")
    expect(button(first, "Enable")).to_be_disabled()
    rig.press(first, "Reset")
    rig.press(first, "Enable")
    assert rig.travel(5) < 1e-3

    rig.turn_away()
    rig.press(first, "Home")
    assert rig.travel(8) > 0.02
    second.close()  # It started nothing.
    rig.wait(lambda: len(rig.server._pages) == 1)
    assert rig.travel(2) > 0.005
    rig.press(first, "Cancel")
    assert rig.comes_to_rest() and rig.cell.status.driver == "holding"


def test_reloading_the_page_that_started_a_motion_ends_it_though_another_tab_is_open(rig, tab):
    page, _ = tab(), tab()
    rig.set_off(page)
    starter = rig.server._pages[0]
    page.reload()
    rig.wait(lambda: not starter.is_open)
    assert rig.comes_to_rest()
    expect(page.locator("#detail")).to_contain_text("was closed")
    expect(button(page, CONFIRM)).to_be_disabled()


def test_the_page_says_when_the_server_ends_and_follows_it_back(rig, tab, monkeypatch):
    page, port = tab(), rig.gate.port
    rig.set_off(page)
    rig.stop()
    try:
        assert rig.comes_to_rest()
        expect(headline(page)).to_have_text("Not connected")
        expect(button(page, "Home")).to_be_disabled()
        rig.start(port)
        expect(button(page, "Home")).to_be_enabled()
        assert rig.travel(3) < 1e-3
        rig.stop()
        with monkeypatch.context() as patch:
            patch.delenv(TOKEN)
            rig.start(port)
        expect(headline(page)).to_have_text("This link has expired")
        assert not rig.cell.is_watched
    finally:
        rig.stop()
        rig.start(port)


def in_scene(rig, page, point):
    """The page's (x, y) at which the 3D view shows a point."""
    (client,) = rig.server._viser.get_clients().values()
    eye, box = client.camera, page.locator("#scene").bounding_box()
    x, y, z = viser.transforms.SO3(eye.wxyz).inverse() @ (point - eye.position)
    scale = box["height"] / 2 / np.tan(eye.fov / 2) / z
    return box["x"] + box["width"] / 2 + x * scale, box["y"] + box["height"] / 2 + y * scale


def with_scene(rig, tab):
    page, server = tab(has_scene=True), rig.server._viser
    page.frame_locator("#scene").locator("canvas").first.wait_for()
    rig.show()
    start = server.initial_camera.position
    cameras = lambda: (client.camera.position for client in server.get_clients().values())  # noqa: E731
    rig.wait(lambda: any(np.allclose(each, start, atol=1e-3) for each in cameras()))
    # It warns of drawing in software, over the scene.
    page.frame_locator("#scene").locator("[role=alert] button").click()
    return page


def test_a_click_in_the_cloud_marks_the_thing(rig, tab):
    page = with_scene(rig, tab)
    assert "ws://" not in page.frame_locator("#scene").locator("body").inner_text()
    expect(page.frame_locator("#scene").locator("input:visible")).to_have_count(0)
    thing = rig.cell.sim.state.others.base_from_thing[0, 0, :3, 3]
    page.mouse.click(*in_scene(rig, page, thing))
    rig.wait(lambda: rig.desk.marks or rig.cell.notice)
    assert np.linalg.norm(rig.desk.marks[0].point - thing) < 0.04
    rig.press(page, "Just lift it")
    rig.run(lambda: rig.cell.status.phase == "asking")
    assert np.linalg.norm(rig.cell._player.sketch().path[-1] - thing) < 0.05


@pytest.mark.slow
def test_escape_stops_from_the_3d_view_and_the_button_works_while_that_view_hangs(rig, tab):
    page = with_scene(rig, tab)
    page.frame_locator("#scene").locator("body").press("Escape")
    rig.obey()
    assert rig.cell.status.driver == "stopped"
    rig.press(page, "Reset")
    page.frames[1].evaluate("() => { setTimeout(() => { while (true); }) }")
    button(page, "STOP").dispatch_event("pointerdown")
    rig.obey()
    expect(headline(page)).to_have_text("Stopped")


def test_names_stay_text_and_a_failed_step_names_its_fix(rig, tab, monkeypatch):
    outfit = rig.cell.outfit
    monkeypatch.setattr(
        rig.cell, "outfit", replace(outfit, robot=replace(outfit.robot, name=MARKUP))
    )
    monkeypatch.setattr(rig.cell, "arms", (MARKUP,))
    rig.cell.status, rig.cell.notice = replace(rig.cell.status, joints_fault=MARKUP), MARKUP
    page = tab()
    for shown in ("#subject", "#detail", "#notice", "#arm", "#steps .fail"):
        expect(page.locator(shown)).to_contain_text(MARKUP)
    expect(page.locator("#steps .fail em")).to_be_visible()
    expect(page.locator("#steps .fail em")).to_contain_text("manivid3d doctor")
    assert not page.locator("img").count() and not page.evaluate("window.ran")


def test_another_site_in_the_same_browser_is_refused_even_with_the_link(shared, browser, tmp_path):
    rig = shared
    rig.wait(lambda: not rig.cell.is_watched)
    opens = """address => new Promise(answer => Object.assign(new WebSocket(address),
        {onopen: () => answer(true), onerror: () => answer(false)}))"""
    address = rig.link.replace("http", "ws") + "control"
    files = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), files) as site, browser.new_context() as context:
        site.timeout = PATIENCE
        (tmp_path / "index.html").write_text('<link rel="icon" href="data:,">')
        threading.Thread(target=site.handle_request, daemon=True).start()
        page = open_page(context, f"http://127.0.0.1:{site.server_port}/")
        assert not page.evaluate(opens, address)
        page.set_content(f'<iframe src="{rig.link}"></iframe>')
        assert not page.frames[1].locator("#stop").count() and not rig.cell.is_watched
        page.goto(rig.link)
        assert page.evaluate(opens, address)


def test_nothing_is_served_without_the_token_or_to_another_origin_or_host(shared):
    rig = shared
    path, own = urlsplit(rig.link).path, f"127.0.0.1:{rig.gate.port}"
    assert rig.gate.socket.getsockname()[0] == "127.0.0.1"

    def status(route, **headers):
        link = HTTPConnection(own, timeout=PATIENCE)
        link.request("GET", route, headers=headers)
        with link.getresponse() as answer:
            return answer.status

    assert [status(path + rest) for rest in ("", "scene/", "../", "x")] == [200, 200, 404, 404]
    assert status(path[:-1]) == 302 and status(path, Host="localhost:9000") == 200
    for route in ("/", "/page.js", "/scene/", "/index.html", path[:-2] + "/", "/x" + path):
        assert status(route) == 403
    assert status(path, Host="site.example") == status(path, Origin="http://site.example") == 403
    for route in ("control", "scene"):
        for origin in (None, "null", "http://site.example", "http://127.0.0.1:1"):
            with pytest.raises(InvalidStatus, match="403"):
                control(rig, route, origin=origin)
        with pytest.raises(InvalidStatus, match="403"):
            connect(f"ws://{own}/{route}", origin=f"http://{own}", proxy=None)


def test_viser_opens_no_tunnel_for_a_client_that_asks(shared, monkeypatch):
    rig = shared
    asked, scene = [], rig.server._viser
    monkeypatch.setattr(scene, "request_share_url", lambda: asked.append(True))
    scene._websock_server.register_handler(
        viser._messages.ShareUrlUpdated, lambda *_: asked.append(0)
    )
    with control(rig, "scene", subprotocols=[f"viser-v{viser.__version__}"], max_size=None) as link:
        link.send(msgspec.msgpack.encode({"type": "ShareUrlRequest"}))
        link.send(msgspec.msgpack.encode({"type": "ShareUrlUpdated", "share_url": None}))
        rig.wait(lambda: 0 in asked)
    scene._thread_executor.submit(int).result()
    assert asked == [0]


def test_a_stuck_page_is_sent_nothing_more_and_its_motion_ends(rig):
    rig.turn_away()
    with control(rig) as link:
        assert "headline" in json.loads(link.recv(PATIENCE))
        link.send(json.dumps({"order": "home"}))
        rig.wait(lambda: rig.cell._orders)
        assert rig.travel(8) > 0.02  # It has answered nothing, and the arm did not wait for it.
        rig.server._pages[0].answered_at -= 1e5
        assert rig.comes_to_rest() and rig.cell.status.ending == GONE
        link.send(json.dumps({"order": "home"}))  # This was pressed while it was stuck.
        rig.obey()
        assert rig.travel(5) < 1e-3
        with pytest.raises(TimeoutError):
            link.recv(0)


@pytest.mark.parametrize(
    ("message", "refusal"),
    [
        (b"\xff", "makes no sense"),
        ('{"order": "shut_down"}', "makes no sense"),
        ('{"order": "click", "at": [NaN, 2]}', "makes no sense"),
        ('{"order": "choose", "choice": [0, 99]}', "no such task or arm"),
        ('{"order": "click"}', "has not found the robot"),
        ('{"order": "confirm", "plan": 7}', "no longer waits"),
        ('{"order": "clear"}', "give the box"),
        ('{"order": "freedrive"}', "has no freedrive"),
    ],
)
def test_a_bad_order_is_refused_in_words(shared, message, refusal):
    shared.wait(lambda: not shared.cell.is_watched)
    shared.cell.tick()  # Whatever an earlier page left is ended.
    shared.desk.vacate()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shared.desk, "_anyone", lambda: True)
        shared.desk.take(message, lambda: True)
        shared.cell._take_orders()
    assert refusal in shared.cell.notice and shared.desk.is_free


def test_a_cancel_does_not_void_a_stop_and_a_new_table_does_not_clear_it(rig):
    for name in ("home", "stop", "cancel", "shuffle"):
        rig.cell.submit(Order(name))
    rig.cell.tick()
    assert (rig.cell.status.driver, rig.cell.status.scene) == ("stopped", 2)


def true_sight(rig, **changes):
    sim = rig.cell.sim
    frame = Frame.from_depth(sim.capture(0), sim.intrinsics(0))
    return replace(Sight(frame, rig.joints, sim.base_from_camera[0, 0].copy(), 1.0, ""), **changes)


def test_the_guide_finds_a_model_that_is_off_the_cloud(rig):
    def last_step(sight):
        guide, robot = Guide(), rig.cell.outfit.robot
        for now in (0.0, 1.0):
            guide.see(robot, sight, now)
        return guide.steps(robot, Status(), sight)[3]

    assert last_step(true_sight(rig)).status == "ok"
    wrong = last_step(true_sight(rig, joints=rig.joints + 0.1 * np.eye(7)[2]))
    assert wrong.status == "fail" and "link" in wrong.detail and "offsets" in wrong.fix


def test_a_camera_that_gives_only_clouds_has_an_image_to_click_on(rig):
    sight = true_sight(rig)
    cloud = replace(sight, frame=Frame(np.random.default_rng(0).permutation(sight.frame.points)))
    _, point = point_on(rig.cell.sim, 0, 1)
    size = cloud.image.camera.width, cloud.image.camera.height
    mark = mark_in_image(cloud, *(cloud.to_pixels(point[None])[0] + 0.5) / size)
    assert np.linalg.norm(mark.pointer(cloud) - point) < 0.01
    assert draw_picture(rig.cell.outfit.robot, cloud, [mark.point]).startswith(b"\xff\xd8")


def captured(rig, folder, turns, offset=0.0):
    """The words of the command that the page would show, and its folder."""
    captures, start = Captures(folder), rig.joints
    for turn in turns:
        rig.cell.sim.servo((start + np.append(turn, 0))[None], 60)
        wrong = rig.joints - offset * np.eye(7)[3]
        sight = true_sight(rig, joints=wrong, offsets_note="offsets=0.25,0,0,0,0,0,0")
        captures.add(rig.cell.outfit, sight, is_still=True)
    with pytest.raises(InputError, match="has been captured"):
        captures.add(rig.cell.outfit, sight, is_still=True)
    script = Path(shlex.split(captures.command)[1])
    words = shlex.split(script.read_text().partition("exec ")[2].replace("\\\n", ""))
    return words[:-1], script.parent


def test_captures_hold_the_frames_and_the_joints_as_calibrate_reads_them(rig, tmp_path):
    words, folder = captured(rig, tmp_path / "it's $HOME", np.outer((0, 0.2, 0.4), np.eye(6)[0]))
    points, _ = read_frame(folder / words[-2], folder / "camera.yaml")
    assert np.nanmedian(np.abs(points - true_sight(rig).frame.points)) < 0.005
    readings = words[-1].removeprefix("--joints=")
    assert np.allclose(list(parse_readings(readings).values()), rig.joints, atol=1e-5)
    assert parse_applied(readings)["joint1"] == 0.25


def run_command(monkeypatch, words):
    monkeypatch.setattr(sys, "argv", words)
    with pytest.raises(SystemExit) as stop:
        main()
    return stop.value.code


def test_the_command_names_a_port_in_use_a_weak_token_and_a_missing_extra(monkeypatch, capsys):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        words = ["manivid3d", "view", "--port", str(taken.getsockname()[1])]
        assert run_command(monkeypatch, words) == 2 and "in use" in capsys.readouterr().err
        monkeypatch.setenv(TOKEN, "secret")
        assert run_command(monkeypatch, words) == 2 and TOKEN in capsys.readouterr().err
        monkeypatch.setattr("manivid3d.view.find_spec", lambda _: None)
        assert run_command(monkeypatch, words) == 2 and "manivid3d[view]" in capsys.readouterr().err


@pytest.mark.slow
def test_calibrate_finds_a_wrong_offset_from_the_captures(rig, tmp_path, monkeypatch, capsys):
    turns = np.random.default_rng(0).uniform(-0.35, 0.35, (6, 6)) * (1, 0.4, 0.4, 1, 1, 1)
    words, folder = captured(rig, tmp_path, turns, offset=0.1)
    monkeypatch.chdir(folder)
    assert run_command(monkeypatch, [*words, "--json"]) == 0
    offsets = json.loads(capsys.readouterr().out)["joint_offsets"]
    assert offsets["joint4"] == pytest.approx(0.1, abs=0.02)


@pytest.mark.slow
def test_dragging_the_handle_moves_the_camera(rig, tab):
    page, stand = with_scene(rig, tab), rig.cell.stand
    grip, before = stand.position + np.array([0, 0, 0.1]), stand.wanted.elevation
    page.mouse.move(*in_scene(rig, page, grip))
    page.mouse.down()
    page.mouse.move(*in_scene(rig, page, grip - (0, 0, 0.2)), steps=3)
    page.mouse.up()
    rig.wait(lambda: stand.wanted.elevation < before - 0.1)
    rig.travel(10)
    assert rig.cell.sim.views[0].elevation < before - 0.1 and not rig.desk.marks


@pytest.mark.slow
def test_another_arm_picks_on_a_shuffled_table():
    cell = SimulatedCell(locate("pick"), None, 0, SIZE)
    cell.submit(Order("choose", choice=(0, cell.arms.index("ur5e-2f85"))))
    cell.tick()
    before = [thing.shapes for thing in cell.sim.props]
    for order in (Order("shuffle"), Order("run", goal=Goal(1))):
        cell.submit(order)
    start = None
    while cell.status.ended != 1:
        cell.tick()
        start = cell.sim.state.others.base_from_thing[0, :, 2, 3].copy() if start is None else start
        if cell.status.phase == "asking":
            cell.submit(Order("confirm", goal=Goal(1)))
    assert cell.sim.robot.name == "ur5e-2f85" and [each.shapes for each in cell.sim.props] != before
    assert (cell.sim.state.others.base_from_thing[0, :, 2, 3] - start).max() > 0.05


def test_another_task_is_chosen_and_run_and_an_arm_that_does_not_suit_it_is_refused(rig, tab):
    """It comes last, since it leaves the cell with another task."""
    page = tab()
    page.get_by_label("Task", exact=True).select_option("cube-lift")
    rig.obey()
    expect(page.locator("#subject")).to_contain_text("cube-lift")
    rig.press(page, "Run")
    rig.run(lambda: rig.cell.status.phase == "idle")
    assert rig.cell.sim.task.achieved(rig.cell.sim.state)[0]
    expect(headline(page)).to_have_text("Done")
    page.get_by_role("tab", name="Simulation").click()
    page.get_by_label("Arm", exact=True).select_option("dual-panda")
    rig.obey()
    expect(page.locator("#notice")).to_contain_text("dual-panda")
    expect(page.get_by_label("Arm", exact=True)).to_have_value("The task's own")
