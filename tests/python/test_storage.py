"""Saved models: whole when they open, and refused clearly when they cannot."""

import io
import os
import pickle
import sys

import numpy as np
import pytest
import safetensors.numpy
from helpers import assert_same, run_python
from toys import JOBS, fitted, outputs

import pyrnn
from pyrnn import storage


@pytest.mark.parametrize("name", JOBS)
def test_a_model_opens_whole(name, tmp_path):
    model, X, y = fitted(name, num_layers=2)
    model.save(tmp_path / "model.safetensors")
    loaded = pyrnn.load(str(tmp_path / "model.safetensors"))
    assert (type(loaded), loaded.get_params(), loaded.history_) == (type(model), model.get_params(), model.history_)
    assert_same(outputs(loaded, X), outputs(model, X))
    assert_same(safetensors.numpy.load_file(tmp_path / "model.safetensors"), model.state_dict())
    assert_same(loaded.partial_fit(X, y).state_dict(), model.partial_fit(X, y).state_dict())


def test_a_model_opens_in_a_new_process(tmp_path):
    model, X, _ = fitted("steps-labels")
    model.save(tmp_path / "m")
    script = f"import pyrnn; print(pyrnn.load({str(tmp_path / 'm')!r}).predict_proba({X[:1]})[0].tolist())"
    assert run_python("-c", script).strip() == str(model.predict_proba(X[:1])[0].tolist())


def test_odd_text_and_later_options_survive(tmp_path):
    X = [['"checksum":"' + "0" * 64 + '"', "\ud800", "\0\n"], ["😀", "1"]]
    model = pyrnn.ManyToMany(epochs=1, class_weight={1: 2.0}).fit(X, [[1, 2, 1], [2, 2]]).set_params(hidden_size=3)
    model.predict(X)  # whatever that caches stays out of the file
    model.save(tmp_path / "m")
    assert pyrnn.load(tmp_path / "m").get_params() == model.get_params()
    assert_same(pyrnn.load(tmp_path / "m").predict_proba(X), model.predict_proba(X))


@pytest.fixture
def saved(tmp_path):
    fitted("one-numbers", hidden_size=1, bidirectional=False, cell="rnn", epochs=1)[0].save(tmp_path / "m")
    return tmp_path / "m"


def test_any_flipped_bit_or_cut_is_refused(saved):
    content = saved.read_bytes()
    for at in range(len(content)):
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :]):
            saved.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"damaged|not a pyrnn model|format version"):
                pyrnn.load(saved)


def test_foreign_and_newer_files_are_named(saved, monkeypatch):
    model = pyrnn.load(saved)
    saved.write_bytes(pickle.dumps(model))
    with pytest.raises(ValueError, match="not a safetensors file"):
        pyrnn.load(saved)
    safetensors.numpy.save_file({"weight": np.ones(3)}, saved)
    with pytest.raises(ValueError, match="not a pyrnn model"):
        pyrnn.load(saved)
    with monkeypatch.context() as patch:
        patch.setattr(storage.model_files, "FORMAT_VERSION", 99)
        model.save(saved)
    with pytest.raises(ValueError, match=r"version '99'.*upgrade"):
        pyrnn.load(saved)


def test_sizes_are_checked_against_the_file_before_they_are_allocated(saved):
    description, arrays, _ = storage.read(saved)
    description["options"] |= {"hidden_size": 65536, "num_layers": 1024}
    storage.write(saved, description, arrays)
    with pytest.raises(ValueError, match="more weights than there are"):
        pyrnn.load(saved)


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_a_failed_save_leaves_the_earlier_file_whole(saved):
    before = saved.read_bytes()
    script = f"""
import resource, toys
model = toys.fitted("one-label")[0]
resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
try:
    model.save({str(saved)!r})
except OSError as error:
    print(error.filename)
"""
    assert run_python("-B", "-c", script).strip() == str(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes")
def test_saving_keeps_a_files_permissions_and_links(saved):
    saved.chmod(0o600)
    (link := saved.with_name("latest")).symlink_to(saved)
    fitted("one-label")[0].save(link)
    assert link.is_symlink() and saved.stat().st_mode & 0o777 == 0o600 and pyrnn.load(saved).task == "classification"


def test_saving_removes_what_a_killed_save_left_long_ago(saved):
    old, recent = (saved.with_name(f".pyrnn-{name}.partial") for name in ("old", "recent"))
    old.touch()
    recent.touch()
    os.utime(old, (0, 0))
    pyrnn.load(saved).save(saved)
    assert set(saved.parent.iterdir()) == {saved, recent}


def test_a_damaged_model_file_gives_no_weights_either(saved):
    saved = saved.rename(saved.with_suffix(".safetensors"))
    model, content = pyrnn.load(saved), saved.read_bytes()
    model.load_state_dict(saved)
    saved.write_bytes(content[:-2] + bytes([content[-2] ^ 1]) + content[-1:])
    with pytest.raises(ValueError, match="checksum"):
        model.load_state_dict(saved)


def test_a_model_always_gives_the_same_bytes_in_a_buffer_and_a_file(saved):
    for _ in range(10):
        pyrnn.load(io.BytesIO(saved.read_bytes())).save(buffer := io.BytesIO())
        assert buffer.getvalue() == saved.read_bytes()
    with pytest.raises(TypeError, match="binary buffer"):
        pyrnn.load(io.StringIO())


def test_a_read_only_file_is_kept(saved):
    before = saved.read_bytes()
    saved.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        fitted("one-label")[0].save(saved)
    assert saved.read_bytes() == before


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="only root can give a file away")
def test_saving_keeps_the_owner_and_group(saved):
    os.chown(saved, 1234, 4321)
    pyrnn.load(saved).save(saved)
    assert (saved.stat().st_uid, saved.stat().st_gid) == (1234, 4321)


def test_a_model_past_the_limit_does_not_replace_a_good_file(saved, monkeypatch):
    before = saved.read_bytes()
    monkeypatch.setattr(storage.model_files, "_LONGEST_HEADER", 1000)
    with pytest.raises(ValueError, match="max_vocabulary"):
        fitted("one-label")[0].save(saved)
    assert saved.read_bytes() == before


def test_arrays_in_a_description_are_kept_as_tensors():
    description = {"ends": [np.arange(6.0).reshape(2, 3).T, np.array([np.nan]), np.arange(0)]}
    saved = storage.read(io.BytesIO(storage.encode(description, {"weight": np.ones(2)})))
    assert_same(saved[:2], (description, {"weight": np.ones(2)}))
