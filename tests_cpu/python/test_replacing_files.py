"""What a file keeps when it is saved over, and the endings that each format may have."""

import os
import signal
import stat
import subprocess
import sys

import numpy as np
import pytest

import ndgraph
from ndgraph import Builder, Trainer, ops
from systems import IS_WINDOWS, needs_links, needs_linux, needs_posix
from test_saving import INTERRUPTED_SAVE


def graph_of(size):
    builder = Builder()
    return builder.build(losses=ops.reduce_sum(builder.variable("w", np.ones(size, "f"))))


@pytest.fixture(params=["m.fb", "m.npy", "m.bin", "m.csv", "m.bmat"])
def path(request, tmp_path):
    save(tmp_path / request.param, 3000)
    return tmp_path / request.param


def save(path, size):
    if path.suffix == ".fb":
        graph_of(size).save(path)
    else:
        ndgraph.save_array(path, np.ones([size, 1]))


def size_in(path):
    return (ndgraph.load(path).run({}, "w")["w"] if path.suffix == ".fb" else ndgraph.load_array(path)).shape[0]


@needs_posix
@pytest.mark.parametrize("mode", [0o600, 0o666, 0o750])
def test_a_file_keeps_its_mode(path, mode):
    path.chmod(mode)
    save(path, 2)
    assert (stat.S_IMODE(path.stat().st_mode), size_in(path)) == (mode, 2)


def test_a_new_file_has_the_usual_mode(path):
    path.with_name("other").touch()
    assert path.stat().st_mode == path.with_name("other").stat().st_mode


@pytest.mark.skipif(IS_WINDOWS or os.geteuid() != 0, reason="only root can give a file away")
def test_a_file_keeps_its_owner(path):
    os.chown(path, 1234, 5678)
    save(path, 2)
    assert (path.stat().st_uid, path.stat().st_gid, size_in(path)) == (1234, 5678, 2)


@needs_linux
def test_a_file_keeps_its_extended_attributes(path):
    try:
        os.setxattr(path, "user.origin", b"lab")
    except OSError:
        pytest.skip("the file system has none")
    save(path, 2)
    assert os.getxattr(path, "user.origin") == b"lab"


@needs_posix
@pytest.mark.parametrize("size", [2, 9000])
def test_a_file_keeps_its_hard_links(path, size):
    (other := path.with_stem("other")).hardlink_to(path)
    names = set(path.parent.iterdir())
    save(path, size)
    assert path.samefile(other)
    assert (size_in(other), set(path.parent.iterdir())) == (size, names)


@needs_links
@pytest.mark.parametrize("dangles", [False, True])
def test_symbolic_links_are_followed(path, dangles):
    (near := path.with_stem("near")).symlink_to(path.name)
    (far := path.with_stem("far")).symlink_to(near)
    if dangles:
        path.unlink()
    path.with_name(f"{path.name}.mtd").unlink(missing_ok=True)
    save(far, 2)
    assert (near.is_symlink(), far.is_symlink(), size_in(path)) == (True, True, 2)


@needs_posix
@pytest.mark.parametrize("handling", ["SIG_DFL", "SIG_IGN"])
def test_an_interrupted_save_leaves_a_linked_file_whole(handling, tmp_path):
    status = -signal.SIGXFSZ if handling == "SIG_DFL" else 1
    save(path := tmp_path / "m.fb", 2)
    (other := tmp_path / "other.fb").hardlink_to(path)
    result = subprocess.run([sys.executable, "-c", INTERRUPTED_SAVE, path, handling], capture_output=True, check=False)
    assert (result.returncode, size_in(path), path.samefile(other)) == (status, 2, True)


def test_a_matrix_stays_if_its_metadata_cannot_be_written(tmp_path):
    (tmp_path / "m.csv").write_text("7\n")
    (tmp_path / "m.csv.mtd").mkdir()
    with pytest.raises(ndgraph.Error, match=r"cannot write .*m\.csv\.mtd"):
        save(tmp_path / "m.csv", 2)
    assert (tmp_path / "m.csv").read_text() == "7\n"


@needs_links
@pytest.mark.parametrize("name", ["m.ort", "m.PT", "m.zip", "m.sdz", "m.npz", "m.csv", "m.json", "m.fb.gz"])
def test_a_graph_is_not_saved_under_another_formats_ending(name, tmp_path):
    (tmp_path / name).write_text("kept")
    (tmp_path / "link.fb").symlink_to(name)
    of_others = f"for a SameDiff graph, got '.*{name}', whose ending means"
    for saved in (graph_of(1), Trainer(graph_of(1), "Sgd")):
        for target in (name, "link.fb"):
            message = "only a graph that was a DL4J network can be saved as" if target == "m.zip" else of_others
            with pytest.raises(ndgraph.Error, match=message):
                saved.save(tmp_path / target)
    assert (tmp_path / name).read_text() == "kept"


@pytest.mark.parametrize("name", ["a.fb", "a.onnx", "a.txt", "a.tsv", "a.parquet", "a.npy.gz", "a.npz"])
def test_an_array_is_not_saved_under_another_formats_ending(name, tmp_path):
    with pytest.raises(ndgraph.Error, match="path: expected a name"):
        ndgraph.save_array(tmp_path / name, np.ones([1, 1]))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["model", "model.bin", "model.v2", "model.fb.tmp"])
def test_an_ending_that_says_nothing_suits_all(name, tmp_path):
    graph_of(1).save(tmp_path / name)
    assert (tmp_path / name).read_bytes() == graph_of(1).to_bytes()


def test_the_command_line_minds_endings_too(tmp_path):
    graph_of(1).save(tmp_path / "m.fb")
    for arguments in ("run m.fb --save out.npy", "convert m.fb out.pt", "bench m.fb --trace m.fb"):
        command = [sys.executable, "-m", "ndgraph", *arguments.split()]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert (result.returncode, "whose ending means" in result.stderr) == (1, True), result.stderr
    assert os.listdir(tmp_path) == ["m.fb"]
