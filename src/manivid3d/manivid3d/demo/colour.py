"""The demo of an image policy: what its camera shows, which stands where it was trained."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from manivid3d_policy.bundle import ColourBundle
from manivid3d_sim.batch import BatchSim
from manivid3d_sim.evaluation.players import ColourPlayers


def colour_episode(
    sim: BatchSim, bundle: ColourBundle, rng: np.random.Generator, successes: int, episode: int
) -> list[Image.Image]:
    """The frames of the episode that world 0 has just begun."""
    players, frames = ColourPlayers(sim, bundle, [rng]), []
    while True:
        frame = Image.fromarray(players.observe(0)["image"])
        frame = frame.resize((2 * frame.width, 2 * frame.height))
        score = f"{successes + bool(sim.success[0])} of {episode + 1} done"
        ImageDraw.Draw(frame).text(
            (8, 6), score, "white", ImageFont.load_default(15), stroke_width=1, stroke_fill="black"
        )
        frames.append(frame)
        if sim.success[0] or sim.out_of_time[0]:
            return frames
        players.act([0])
        sim.step(players.actions)
