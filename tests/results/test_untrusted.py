"""kg.open runs nothing that a file holds, and gives the values that were saved or a KerngenError."""

import errno
import json
import os
import pickle
import random
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import kerngen as kg
from kerngen.results.formats import schema
from tests.decay import DECAY
from tests.scaling import assert_same_bits

WHOLE = [".npz", ".nc", ".zarr"]
MUTANTS = 100


@pytest.fixture(scope="module")
def sol():
    """With text, Booleans, and arrays that are longer than a reader's buffer."""
    rates = pd.Series([0.5, 1, 2], pd.Index(["ann", "bob", "cy"], name="id"))
    return kg.solve(DECAY, (0, 1), params={"rate": rates}, initial={"x": 1}, save=["x"], saveat=400)


def saved(sol, folder, suffix):
    sol.save(path := folder / f"out{suffix}")
    return path


def rewrite(file, change):
    metadata = json.loads(file.read_text())
    change(metadata)
    file.write_text(json.dumps(metadata))


class MakesFolder:
    """Leaves a trace if it is ever unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("name", ["x", "id", "kerngen_manifest"])
def test_a_pickle_in_an_archive_is_not_run(sol, tmp_path, name):
    path, trace = saved(sol, tmp_path, ".npz"), tmp_path / "ran"
    with np.load(path) as archive:
        arrays = {**archive, name: np.array(MakesFolder(trace), object)}
    np.savez(path, **arrays)
    with pytest.raises(kg.InputError, match="is a pickle"):
        kg.open(path)
    assert not trace.exists()


@pytest.mark.parametrize("whole", [False, True])
def test_a_pickle_codec_of_zarr_2_is_not_run(sol, tmp_path, whole):
    path, trace = saved(sol, tmp_path, ".zarr"), tmp_path / "ran"
    shutil.rmtree(path / "rate")
    (path / "rate").mkdir()
    array = {"zarr_format": 2, "shape": [3], "chunks": [3], "dtype": "<f8", "fill_value": 0, "order": "C"}
    (path / "rate/.zarray").write_text(json.dumps(array | {"compressor": {"id": "pickle"}, "filters": None}))
    (path / "rate/0").write_bytes(pickle.dumps(MakesFolder(trace)))
    if whole:
        (path / ".zattrs").write_text(json.dumps(json.loads((path / "zarr.json").read_text())["attributes"]))
        (path / ".zgroup").write_text('{"zarr_format": 2}')
        (path / "zarr.json").unlink()
    with pytest.raises(kg.InputError, match="Zarr 2" if whole else "'rate' is missing"):
        kg.open(path)
    assert not trace.exists()


@pytest.mark.parametrize(
    "change",
    [
        {"codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "numcodecs.pickle"}]},
        {"codecs": [{"name": "sharding_indexed", "configuration": {"codecs": [{"name": "pickle"}]}}]},
        {"zarr_format": 2, "compressor": {"id": "pickle"}},
        {"storage_transformers": [{"name": "other"}]},
        {"chunk_key_encoding": {"name": "v2"}},
    ],
)
def test_zarr_is_never_shown_another_encoding(sol, tmp_path, change):
    path = saved(sol, tmp_path, ".zarr")
    rewrite(path / "x/zarr.json", lambda metadata: metadata.update(change))
    with pytest.raises(kg.InputError, match="'x' is not encoded as kerngen writes it"):
        kg.open(path)


def test_another_type_of_the_same_size_is_not_taken_for_the_values(sol, tmp_path):
    path = saved(sol, tmp_path, ".zarr")
    rewrite(path / "x/zarr.json", lambda metadata: metadata.update(data_type="int64", fill_value=0))
    with pytest.raises(kg.InputError, match="damaged"):
        kg.open(path)
    path = saved(sol, tmp_path, ".npz")
    header = b"'<f8', 'fortran_order': True, 'shape': (3, 400)"
    assert header in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(header, header.replace(b"f8", b"f4")))
    with pytest.raises(kg.InputError, match="damaged"):
        kg.open(path)


def test_a_manifest_cannot_lead_out_of_its_store(sol, tmp_path):
    path = saved(sol, tmp_path, ".zarr")
    (path / "x").rename(tmp_path / "outside")
    attributes = zarr.open_group(path, mode="r+", use_consolidated=False).attrs
    manifest = attributes[schema.MANIFEST_ATTRIBUTE].replace('"name": "x"', '"name": "../outside"')
    attributes.update(schema.with_checksum(schema.MANIFEST_ATTRIBUTE, manifest))
    with pytest.raises(kg.InputError, match="no array can be called"):
        kg.open(path)


def test_only_the_netcdf_and_the_archives_that_kerngen_writes_are_read(sol, tmp_path):
    data = xr.load_dataset(saved(sol, tmp_path, ".nc"))
    data.to_netcdf(tmp_path / "packed.nc", encoding={"x": {"zlib": True}})
    xr.Dataset({"x": 1.0}, attrs=data.attrs).to_netcdf(tmp_path / "classic.nc", format="NETCDF3_CLASSIC")
    with np.load(saved(sol, tmp_path, ".npz")) as archive:
        np.savez_compressed(tmp_path / "packed.npz", **archive)
    causes = {"packed.nc": "compressed", "classic.nc": "not netCDF-4", "packed.npz": "compressed"}
    for name, cause in causes.items():
        with pytest.raises(kg.InputError, match=cause):
            kg.open(tmp_path / name)


@pytest.mark.parametrize("note", ["", "mine", "long " * 5000])
def test_a_netcdf_file_that_was_annotated_in_place_still_opens(sol, tmp_path, note):
    netcdf = pytest.importorskip("netCDF4")
    with netcdf.Dataset(path := saved(sol, tmp_path, ".nc"), "a") as file:
        file.setncatts({"note": note} if note else {})
    assert_same_bits(kg.open(path), sol)


@pytest.mark.parametrize("length", [1, 17, 100, 3000])
def test_damage_that_takes_the_checksum_with_it_is_noticed(sol, tmp_path, length):
    path = saved(sol, tmp_path, ".nc")
    path.write_bytes(path.read_bytes()[:-length] + bytes(length))
    with pytest.raises(kg.InputError, match="damaged"):
        kg.open(path)


def mutated(data, chance):
    """As disks, transfers and editors damage files. Half of the places lie near the ends, among the headers."""
    near = chance.randrange(min(len(data), 600))
    at = chance.choice([near, len(data) - 1 - near, chance.randrange(len(data)), chance.randrange(len(data))])
    digits = [place for place, byte in enumerate(data) if byte in b"0123456789"] or [at]
    digit, length = chance.choice(digits), chance.choice([1, 4, 64, 512])
    return chance.choice(
        [
            data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :],
            data[:digit] + bytes([chance.choice(b"0123456789")]) + data[digit + 1 :],
            data[:digit] + b"9" * 12 + data[digit:],
            data[:at] + bytes(length) + data[at + length :],
            data[:at] + chance.randbytes(length) + data[at + length :],
            data[:at] + data[at + length :],
            data[:at],
            data + chance.randbytes(length),
            data.replace(b"\n", b"\r\n"),
        ]
    )


@pytest.mark.parametrize("suffix", WHOLE)
def test_a_mutated_file_gives_what_was_saved_or_an_error(sol, tmp_path, suffix):
    path, chance, refused = saved(sol, tmp_path, suffix), random.Random(1), 0
    files = [path] if path.is_file() else sorted(file for file in path.rglob("*") if file.is_file())
    files += [path / "zarr.json"] * 8 * path.is_dir()
    for _ in range(MUTANTS):
        whole = (file := chance.choice(files)).read_bytes()
        file.write_bytes(mutated(whole, chance))
        try:
            again = kg.open(path)
            assert_same_bits(again, sol)
            assert json.dumps(again._contents.facts) == json.dumps(sol._contents.facts)
        except kg.KerngenError:
            refused += 1
        file.write_bytes(whole)
    assert MUTANTS / 2 < refused <= MUTANTS
    assert_same_bits(kg.open(path), sol)


@pytest.mark.parametrize("suffix", WHOLE)
def test_a_bad_path_is_named_for_what_it_is(sol, tmp_path, suffix):
    (loop := tmp_path / f"loop{suffix}").symlink_to(loop)
    wrong_kind = tmp_path / f"kind{suffix}"
    wrong_kind.touch() if suffix == ".zarr" else wrong_kind.mkdir()
    causes = {
        loop: os.strerror(errno.ELOOP),
        tmp_path / f"{'n' * 300}{suffix}": os.strerror(errno.ENAMETOOLONG),
        tmp_path / f"a\0b{suffix}": "null character|no file",
        wrong_kind: "a folder|a file",
    }
    actions = [kg.open, sol.save, *[lambda out: kg.solve(DECAY, (0, 1), out=out)] * (suffix == ".zarr")]
    for path, cause in causes.items():
        for action in actions:
            with pytest.raises(kg.InputError, match=cause):
                action(path)
    assert set(tmp_path.iterdir()) == {loop, wrong_kind}


def test_a_file_that_may_not_be_read_is_not_called_damaged(sol, tmp_path, monkeypatch):
    def deny(*_):
        raise PermissionError(errno.EACCES, "Permission denied")

    path = saved(sol, tmp_path, ".npz")
    monkeypatch.setattr(zipfile, "ZipFile", deny)
    with pytest.raises(kg.InputError, match=r"out\.npz: Permission denied\.$"):
        kg.open(path)


@pytest.mark.parametrize("suffix", [".nc", ".zarr", ".parquet"])
def test_a_label_that_is_no_unicode_is_named(tmp_path, suffix):
    rates = pd.Series([1.0, 2.0], pd.Index(["ok", "caf\udce9"], object, name="id"))
    with pytest.raises(kg.InputError, match=r"caf.* is not valid Unicode"):
        kg.solve(DECAY, (0, 1), params={"rate": rates}).save(tmp_path / f"out{suffix}")
    assert not list(tmp_path.iterdir())
