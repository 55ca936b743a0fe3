"""Finding packages and files, and never taking another file of the same name."""

import pytest

from manivid3d_core.errors import InputError
from manivid3d_description.load.packages import FileFinder


@pytest.fixture
def root(tmp_path, monkeypatch):
    """Deep enough that no search reaches another test's folder."""
    monkeypatch.delenv("ROS_PACKAGE_PATH", raising=False)
    return tmp_path / "home/ws/src"


def make(root, *files, **packages):
    texts = dict.fromkeys(files, "")
    texts |= {f"{at}/package.xml": f"<name>{name}</name>" for name, at in packages.items()}
    for file, text in texts.items():
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).write_text(text)


def test_packages_are_known_by_their_manifests(root):
    own, other = "arm-main/meshes/base.stl", "vendor/hand-2.1/meshes/base.stl"
    make(root, own, other, arm="arm-main", hand="vendor/hand-2.1")
    finder = FileFinder(root / "arm-main/urdf")
    assert finder.file("package://arm/meshes/base.stl") == root / own
    assert finder.file("package://hand/meshes/base.stl") == root / other
    assert finder.file("/home/ada/install/share/hand/meshes/base.stl") == root / other


def test_a_repository_is_not_taken_for_the_package_in_it(root):
    make(root, hand="hand/hand")
    assert FileFinder(root / "arm/urdf").package("hand") == root / "hand/hand"


def test_ros_package_path_is_searched_in_depth(root, tmp_path, monkeypatch):
    make(tmp_path, "else/where/a/b/hand/palm.stl", hand="else/where/a/b/hand")
    finder = FileFinder(root / "arm/urdf")
    assert finder.package("hand") is None
    monkeypatch.setenv("ROS_PACKAGE_PATH", str(tmp_path / "else/where"))
    assert FileFinder(root / "arm/urdf").package("hand") == tmp_path / "else/where/a/b/hand"


def test_the_paths_own_folders_decide_between_files_of_one_name(root):
    make(root, "arm/assets/visual/a.stl", "arm/assets/collision/a.stl")
    for kind in ("visual", "collision"):
        found = FileFinder(root / "arm/urdf").file(f"C:\\export\\{kind}\\A.STL")
        assert found == root / f"arm/assets/{kind}/a.stl"


@pytest.mark.parametrize(
    ("reference", "files", "message"),
    [
        ("/old/a.stl", ["meshes/visual/a.stl", "meshes/collision/a.stl"], "ambiguous.*collision"),
        ("package://arm/meshes/a.stl", ["meshes/A.stl", "meshes/a.STL"], "ambiguous"),
        ("package://arm/meshes/visual/a.stl", ["meshes/collision/a.stl"], "another file"),
        ("package://arm/meshes/ur5/a.stl", ["meshes/ur10/a.stl"], "another file"),
        ("package://arm/meshes/a.stl", ["../other/meshes/a.stl"], "cannot find"),
    ],
)
def test_a_doubtful_file_is_not_taken(root, reference, files, message):
    make(root / "arm", *files)
    with pytest.raises(InputError, match=message):
        FileFinder(root / "arm/urdf").file(reference)


@pytest.mark.parametrize(
    ("reference", "rival"),
    [
        ("package://hand/meshes/base.stl", "package://arm/meshes/base.stl"),
        ("/old/visual/base.stl", "/old/collision/base.stl"),
    ],
)
def test_one_file_never_stands_for_two(root, reference, rival):
    make(root, "arm/meshes/base.stl")
    with pytest.raises(InputError, match=f"may be '{rival}'"):
        FileFinder(root / "arm/urdf", [reference, rival]).file(reference)


def test_two_copies_of_a_package_are_named(root):
    make(root, hand="hand-1")
    make(root, hand="hand-2")
    with pytest.raises(InputError, match=r"ambiguous.*hand-1 or .*hand-2"):
        FileFinder(root / "arm/urdf").package("hand")
