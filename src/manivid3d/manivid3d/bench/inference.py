"""The whole agent, from a 640×480 frame to an action, against Open3D's preprocessing alone."""

from manivid3d.bench.harness import Bench, Results
from manivid3d.bench.open3d_stages import open3d_peers
from manivid3d.bench.scenes import TASK, observations
from manivid3d_perception.camera import Frame
from manivid3d_policy.bundle import load_agent

_CAMERAS = 8


def measure(bench: Bench) -> Results:
    frames = observations(_CAMERAS, 640, 480)
    agents = [load_agent(TASK) for _ in frames]  # each follows one camera, as when deployed
    peers = open3d_peers(frames, agents[0].bundle.settings.preprocess)

    def ours() -> None:
        for agent, frame in zip(agents, frames, strict=True):
            # One frame comes again and again, which would rightly hold the arm and skip the actor.
            agent.supervisor.reset()
            seen = Frame.from_depth(frame["depth"], frame["intrinsics"])
            found, scene = agent.perceive(seen, frame["joints"])
            agent.expect(found.provisional, moves_arm=False)
            agent.decide(scene, frame["joints"])

    result = bench.compare(ours, peers, "frames/s", len(frames))
    # A refused frame skips the policy, so the figure means little unless this is 1.
    aligned = sum(not agent.holding for agent in agents) / len(agents)
    return {"inference": result | {"aligned": aligned}}
