"""AIRBOT Play with Gripper 2.

Names, frames, masses and inertias are those of the maker's URDF. Each joint range is the narrowest
that the maker publishes. The shapes are our own, fitted to the visible surface of its meshes.
"""

from math import pi

from manivid3d_description.model import (
    Arm,
    Drive,
    Grip,
    Inertial,
    Joint,
    Link,
    Robot,
    box,
    cylinder,
)

_ALONG_Y = (pi / 2, 0, 0)
_GRIP = Drive(0.0, 0.036, 0.08, 20.0, 1500.0, 40.0, 0.2)


def _big(lower: float, upper: float) -> Drive:
    return Drive(lower, upper, pi, 10.0, 400.0, 14.0, 0.05)


def _small(limit: float) -> Drive:
    return Drive(-limit, limit, 2 * pi, 5.0, 80.0, 2.5, 0.01)


# fmt: off
# A finger is a triangular tray. Its x runs to the tip, and its pad faces -z at z = 0.
_FINGER_VISUALS = (
    box((0.0154, 0.0504, 0.0184), (0.0065, 0, 0.017)),  # carriage
    box((0.06, 0.0016, 0.0152), (0.0358, 0.0204, 0.0105), (-0.071, 0.209, -0.386)),  # walls
    box((0.06, 0.0016, 0.0152), (0.0358, -0.0204, 0.0105), (0.071, 0.209, 0.386)),
    box((0.025, 0.0544, 0.0032), (0.0195, 0, 0.0026)),  # pad, in three steps
    box((0.0362, 0.0218, 0.004), (0.05, 0, 0.0024)),
    box((0.0204, 0.009, 0.0038), (0.0738, 0, 0.0022)),
)
# Each box has about the finger's section halfway along it. The pad leans 1°: its tip grips first.
_FINGER_COLLISIONS = (
    box((0.0255, 0.012, 0.006), (0.07275, 0, 0.003)),
    box((0.052, 0.04, 0.017), (0.034, 0, 0.0089)),
)
_WRIST_MOTOR = cylinder(0.0285, 0.055, (0, -0.0018, 0), _ALONG_Y)
_FLANGE_MOTOR = cylinder(0.0285, 0.049, (0, 0.0612, 0), _ALONG_Y)
_GRIPPER_MOTOR = cylinder(0.0284, 0.051, (0, 0, 0.0295))

_LINKS = (
    Link(
        "base_link",
        None,
        Inertial(0.6735, (-0.018345, -0.002558, 0.03724),
                 (0.00121381, 0.00164872, 0.00126552, -3.271e-5, -0.00023366, -2.757e-5)),
        visuals=(
            cylinder(0.0501, 0.0706, (-0.0002, 0, 0.0353)),
            box((0.0838, 0.0936, 0.0712), (-0.0402, 0, 0.0356)),  # the square back fixes yaw
        ),
    ),
    Link(
        "link1",
        Joint("joint1", "revolute", "base_link", (0, 0, 0.1127), drive=_big(-3.1416, 2.08)),
        Inertial(0.607, (0.00014396, -0.00098536, -0.020968),
                 (0.0011117, 0.0010136, 0.0003867, 1.605e-5, -1.45e-6, -7.07e-6)),
        visuals=(
            cylinder(0.0424, 0.016, (0, 0, -0.0344)),
            box((0.054, 0.0692, 0.0406), (0, -0.0005, -0.0095)),
        ),
    ),
    Link(
        "link2",
        Joint("joint2", "revolute", "link1", rpy=(-1.5708, -0.3867, 3.1416),
              drive=_big(-2.9671, 0.17453)),
        Inertial(0.918, (0.13769, 0.012537, 0.0044739),
                 (0.00094437, 0.03479442, 0.03461144, 0.00112155, -0.00063705, -7.45e-6)),
        visuals=(
            cylinder(0.0286, 0.091),  # shoulder
            box((0.0778, 0.0506, 0.08), (0.0494, 0.0111, 0), (0, 0, 0.21)),
            box((0.074, 0.0456, 0.0636), (0.1014, 0.0223, 0), (0, 0, 0.21)),
            box((0.0728, 0.0404, 0.0494), (0.1587, 0.0343, 0), (0, 0, 0.187)),
            box((0.094, 0.044, 0.0454), (0.2275, 0.0238, 0), (0, 0, -0.385)),
        ),
    ),
    Link(
        "link3",
        Joint("joint3", "revolute", "link2", (0.27009, 0, 0), (0, 0, 1.9575),
              drive=_big(-0.087266, 3.1416)),
        Inertial(0.7, (1.5134e-5, 0.10706, 0.0082136),
                 (0.01565914, 0.00045929, 0.0154811, 1.007e-5, 1.02e-6, 0.00010253)),
        visuals=(
            cylinder(0.0286, 0.091),  # elbow
            box((0.05, 0.0666, 0.081), (-0.001, 0.0333, 0)),
            box((0.046, 0.04, 0.0528), (0, 0.0785, 0)),
            box((0.038, 0.09, 0.0322), (0, 0.141, 0)),
            cylinder(0.0279, 0.07, (0, 0.22, 0), _ALONG_Y),
        ),
    ),
    Link(
        "link4",
        Joint("joint4", "revolute", "link3", (0, 0.29015, 0), (-1.5708, -1.5708, 0),
              drive=_small(2.583)),
        Inertial(0.359, (-1.6216e-5, 0.002995, -0.019407),
                 (0.00051773, 0.00052925, 0.00013681, -4e-8, 1.5e-7, -4.05e-6)),
        visuals=(_WRIST_MOTOR, box((0.044, 0.046, 0.0206), (0, 0, -0.0272))),
        collisions=(_WRIST_MOTOR,),
    ),
    Link(
        "link5",
        Joint("joint5", "revolute", "link4", rpy=(1.5708, 0, 0), drive=_small(1.745)),
        Inertial(0.403, (-4.5037e-5, 0.033144, 0.0024106),
                 (0.00116016, 0.00024251, 0.00108456, -3.1e-7, -2.4e-7, -4.809e-5)),
        visuals=(
            _FLANGE_MOTOR,
            cylinder(0.0288, 0.006, (0, 0.006, 0.0291)),
            box((0.046, 0.061, 0.0264), (0, 0.04, -0.0324)),
            box((0.0336, 0.0374, 0.0136), (0, -0.0012, -0.0377)),
        ),
        collisions=(_FLANGE_MOTOR, box((0.046, 0.094, 0.026), (0, 0.024, -0.033))),
    ),
    Link(
        "link6",  # hidden inside link5's motor
        Joint("joint6", "revolute", "link5", rpy=(-1.5708, 0, 0), drive=_small(3.0107)),
        Inertial(0.11, (-4.6366e-5, 4.3424e-5, 0.066592),
                 (0.00051056, 0.00051056, 1.73e-5, 0, -3.4e-7, 3.2e-7)),
    ),
    Link(
        "eef_connect_base_link",
        Joint("arm_connect_joint", "fixed", "link6", (0, 0, 0.0955)),
        Inertial(0.019009, (3.5687e-6, 0.00020484, -0.004811),
                 (4.0476e-6, 3.9455e-6, 7.498e-6, -9.5794e-10, 1.8201e-10, 7.997e-9)),
        visuals=(box((0.041, 0.041, 0.014), (0, 0, -0.003)),),
    ),
    Link(
        "g2_base_link",
        Joint("connect_eef_joint", "fixed", "eef_connect_base_link"),
        Inertial(0.488, (5.9308e-5, -3.262e-5, 0.041814),
                 (0.00115523, 0.00137334, 0.00042051, -2e-6, 2.2e-7, -8.7e-7)),
        visuals=(
            _GRIPPER_MOTOR,
            box((0.138, 0.0384, 0.0026), (0, 0, 0.0533)),  # plate
            cylinder(0.024, 0.008, (0, 0, 0.059)),  # linkage
            box((0.006, 0.0384, 0.02), (0.066, 0, 0.0635)),  # posts
            box((0.006, 0.0384, 0.02), (-0.066, 0, 0.0635)),
            box((0.138, 0.008, 0.0078), (0, 0.0152, 0.0704)),  # rails
            box((0.138, 0.008, 0.0078), (0, -0.0152, 0.0704)),
        ),
        collisions=(_GRIPPER_MOTOR, box((0.138, 0.0384, 0.0223), (0, 0, 0.06315))),
    ),
    Link(
        "g2_left_link",
        Joint("g2_left_joint", "prismatic", "g2_base_link", (0, 0, 0.0705), (0, -1.5708, 0),
              drive=_GRIP),
        Inertial(0.054004, (0.018307, 5.9636e-6, 0.012505),
                 (2.46e-5, 4.78e-5, 4.892e-5, 0, 7.55e-6, 0)),
        visuals=_FINGER_VISUALS,
        collisions=_FINGER_COLLISIONS,
    ),
    Link(
        "g2_right_link",
        Joint("g2_right_joint", "prismatic", "g2_base_link", (0, 0, 0.0705), (3.1416, -1.5708, 0),
              drive=_GRIP, mimic="g2_left_joint"),
        Inertial(0.054004, (0.018307, -6.8572e-7, 0.012505),
                 (2.46e-5, 4.78e-5, 4.892e-5, 0, -7.55e-6, 0)),
        visuals=_FINGER_VISUALS,
        collisions=_FINGER_COLLISIONS,
    ),
    Link("tool", Joint("tool_joint", "fixed", "g2_base_link", (0, 0, 0.141))),
)
# fmt: on

AIRBOT_PLAY = Robot(
    name="airbot-play",
    links=_LINKS,
    arms=(
        Arm(
            tool="tool",
            grip=(Grip("g2_left_joint", shut=_GRIP.lower, open=_GRIP.upper),),
            fingers=("g2_left_link", "g2_right_link"),
            workspace=((0.17, -0.18, 0.017), (0.43, 0.18, 0.17)),
        ),
    ),
    home=(0.0, -1.18, 1.18, pi / 2, -pi / 2, -pi / 2, 0.036),
    camera_distance=0.9,
)
