import io
import os

import numpy as np
from command_line import spawn


def test_keys_are_private_npy_files_and_all_different(cli, tmp_path):
    assert cli("keygen", "a.npy", "b.npy").code == 0
    a, b = (np.load(name, allow_pickle=False) for name in ("a.npy", "b.npy"))
    assert a.shape == (32,) and a.dtype == np.uint8 and not np.array_equal(a, b)
    assert (tmp_path / "a.npy").stat().st_mode & 0o777 == 0o600


def test_one_taken_name_leaves_everything_as_it_was(cli, tmp_path):
    (tmp_path / "b.npy").write_text("precious")
    assert cli("keygen", "a.npy", "b.npy").fails(1, "b.npy already exists")
    assert os.listdir() == ["b.npy"]
    assert (tmp_path / "b.npy").read_text() == "precious"


def test_a_key_can_go_to_stdout(tmp_path):
    result = spawn("keygen", "-", cwd=tmp_path)
    assert np.load(io.BytesIO(result.stdout)).shape == (32,)
    assert not os.listdir(tmp_path)
