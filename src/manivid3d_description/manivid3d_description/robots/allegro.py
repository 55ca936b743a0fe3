"""Wonik Allegro, the right hand. The palm faces +x, fingers point along +z, the thumb is at +y.

Names, frames, masses and ranges are those of its MuJoCo Menagerie model. The shapes are our own,
and so is the cap of 3 rad/s on the joints' speed.
"""

from math import pi, radians

from manivid3d_description.model import ZERO, Drive, Inertial, Joint, Link, Vector, box, sphere

_Y = (0, 1, 0)


def _drive(lower: float, upper: float) -> Drive:
    return Drive(lower, upper, 3.0, 0.7, 4.0, 0.15, 0.002)


def _tip(finger: str, z: float) -> Link:
    ball = sphere(0.012, (0, 0, z))
    return Link(
        f"{finger}_tip",
        Joint(f"{finger}_tip_joint", "fixed", f"{finger}_distal"),
        Inertial(0.0068445, (0, 0, z - 0.0013), (4.558e-7, 4.558e-7, 4.496e-7, 0, 0, 0)),
        visuals=(ball,),
        collisions=(ball,),
    )


# fmt: off
def _finger(name: str, xyz: Vector, roll: float) -> tuple[Link, ...]:
    return (
        Link(
            f"{name}_base",  # a thin fork, which the palm's and the next link's boxes stand for
            Joint(f"{name}j0", "revolute", "palm", xyz, (roll, 0, 0), drive=_drive(-0.47, 0.47)),
            Inertial(0.007232, (-0.000778, -1e-5, 0.008282),
                     (7.477e-7, 3.55e-7, 7.065e-7, 1e-10, 3.22e-8, -9e-10)),
        ),
        Link(
            f"{name}_proximal",
            Joint(f"{name}j1", "revolute", f"{name}_base", (0, 0, 0.0164), ZERO, _Y,
                  _drive(-0.196, 1.61)),
            Inertial(0.027276, (0, -9.1e-5, 0.027), (1.186e-5, 1.128e-5, 2.266e-6, 0, 0, -1e-10)),
            visuals=(box((0.0196, 0.026, 0.0726), (0.0005, -0.0002, 0.0261)),),
            collisions=(box((0.0196, 0.027, 0.054), (0, 0, 0.027)),),
        ),
        Link(
            f"{name}_medial",
            Joint(f"{name}j2", "revolute", f"{name}_proximal", (0, 0, 0.054), ZERO, _Y,
                  _drive(-0.174, 1.709)),
            Inertial(0.018464, (-0.000193, -7.8e-5, 0.02259),
                     (4.285e-6, 3.636e-6, 1.676e-6, 2e-10, -7.27e-8, -1.1e-9)),
            visuals=(box((0.0188, 0.026, 0.0432), (0.0001, 0, 0.0256)),),
            collisions=(box((0.0196, 0.027, 0.0384), (0, 0, 0.0192)),),
        ),
        Link(
            f"{name}_distal",
            Joint(f"{name}j3", "revolute", f"{name}_medial", (0, 0, 0.0384), ZERO, _Y,
                  _drive(-0.227, 1.618)),
            Inertial(0.0075123, (-0.000521, -3e-6, 0.007251),
                     (7.824e-7, 3.778e-7, 7.421e-7, 1e-10, -2.75e-8, 0)),
            visuals=(box((0.0192, 0.0268, 0.019), (0.0002, 0.0002, 0.0074)),),
            collisions=(box((0.0196, 0.027, 0.0157), (0, 0, 0.00785)),),
        ),
        _tip(name, 0.0267),
    )


LINKS = (
    Link(
        "palm",
        None,
        Inertial(0.35136, (-0.008986, -0.003957, -0.04027),
                 (0.0004477, 0.0002611, 0.0002831, 2.32e-8, -1.61e-6, -2.64e-5)),
        visuals=(
            box((0.0374, 0.1052, 0.0386), (-0.0087, -0.0005, -0.0218)),
            box((0.0424, 0.0494, 0.042), (-0.0091, -0.0227, -0.0584)),
            box((0.0408, 0.0582, 0.0126), (-0.009, -0.0001, -0.0887)),  # wrist
        ),
        collisions=(box((0.0408, 0.113, 0.095), (-0.0091, 0, -0.0475)),),
    ),
    *_finger("ff", (0, 0.0435, -0.001542), radians(-5)),
    *_finger("mf", (0, 0, 0.0007), 0.0),
    *_finger("rf", (0, -0.0435, -0.001542), radians(5)),
    Link(
        "th_base",
        Joint("thj0", "revolute", "palm", (-0.0182, 0.019333, -0.045987),
              (0, radians(-95), -pi / 2), (-1, 0, 0), _drive(0.263, 1.396)),
        Inertial(0.038258, (-0.01792, 0.008024, 0.01231),
                 (9.166e-6, 1.064e-5, 7.217e-6, -1.81e-8, 6.9e-9, 6.18e-7)),
        visuals=(
            box((0.0374, 0.0328, 0.0272), (-0.0177, 0.0092, 0.0062)),
            box((0.037, 0.0198, 0.0256), (-0.0171, 0.0051, 0.0264)),
        ),
    ),
    Link(
        "th_proximal",
        Joint("thj1", "revolute", "th_base", (-0.027, 0.005, 0.0399), drive=_drive(-0.105, 1.163)),
        Inertial(0.0072193, (-0.000782, -1e-5, 0.008105),
                 (7.46e-7, 3.539e-7, 7.052e-7, 1e-10, 3.23e-8, -9e-10)),
        visuals=(box((0.017, 0.0268, 0.0222), (0.0005, 0.0001, 0.0089)),),
        collisions=(box((0.0196, 0.027, 0.0177), (0, 0, 0.00885)),),
    ),
    Link(
        "th_medial",
        Joint("thj2", "revolute", "th_proximal", (0, 0, 0.0177), ZERO, _Y, _drive(-0.189, 1.644)),
        Inertial(0.022496, (-0.000164, 1.7e-5, 0.02111),
                 (7.526e-6, 6.583e-6, 2.143e-6, 2e-10, 9.66e-8, 3e-10)),
        visuals=(box((0.017, 0.0268, 0.067), (0.0003, 0.0005, 0.0234)),),
        collisions=(box((0.0196, 0.027, 0.0514), (0, 0, 0.0257)),),
    ),
    Link(
        "th_distal",
        Joint("thj3", "revolute", "th_medial", (0, 0, 0.0514), ZERO, _Y, _drive(-0.162, 1.719)),
        Inertial(0.016334, (0, 4e-6, 0.01307), (2.914e-6, 2.59e-6, 1.357e-6, 0, 0, 4.8e-9)),
        visuals=(box((0.0196, 0.0264, 0.0406), (0.0002, 0, 0.012)),),
        collisions=(box((0.0196, 0.027, 0.0313), (0, 0, 0.01565)),),
    ),
    _tip("th", 0.0423),
)
# fmt: on
