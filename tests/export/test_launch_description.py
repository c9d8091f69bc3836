"""Exports for GPUs. A host that knows only docs/reference/launch-description.md runs them."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from optional import require

FIXTURE = Path(__file__).parent / "fixtures" / "launch_v1" / "lw_centre.opencl.json"
STATUS = struct.Struct("<4I8q")
BIAS = np.array([0.5], np.float32)


@lw.fuse
def centre(x, gain: float):
    return (x - x.sum(0)) * gain + BIAS


@lw.kernel
def row_sums(X, O, offset: int):
    row, total = lw.program_id(0), 0.0
    for column in range(lw.local_id(0), X.shape[1], 32):
        total += X[row + offset, column]
    O[row] = lw.group_sum(total)


class Host:
    def __init__(self, path):
        self.cl = require("pyopencl")
        platform = next(each for each in self.cl.get_platforms() if "Portable" in each.name)
        self.context = self.cl.Context(platform.get_devices())
        self.queue = self.cl.CommandQueue(self.context)
        self.folder, self.description = path.parent, json.loads(path.read_text())
        assert (self.description["format"], self.description["version"]) == ("lanewise-launch", 1)

    def upload(self, data):
        return self.cl.Buffer(self.context, self.cl.mem_flags.COPY_HOST_PTR, hostbuf=data)

    def download(self, array, buffer):
        self.cl.enqueue_copy(self.queue, array, buffer)
        return array

    def value(self, formula):
        return eval(formula, self.values)

    def __call__(self, **given):
        """Gives each array that is written, by name. A failure is a RuntimeError."""
        self.values, self.buffers, written = {"_threads": 1}, {}, {}
        for parameter in self.description["parameters"]:
            name, role = parameter["name"], parameter["role"]
            if role in ("scalar", "programs"):
                self.values[name] = given[name]
                continue
            if role == "result":
                given[name] = np.empty(
                    [*map(self.value, parameter["sizes"])], parameter["dtype"].lower()
                )
            else:
                self.values |= dict(zip(parameter["sizes"], given[name].shape, strict=True))
            self.buffers[name] = self.upload(given[name])
            written |= {name: given[name]} if role in ("written", "result") else {}
        assert all(map(self.value, self.description["rules"]))
        for each in self.description["temporaries"]:
            self.buffers[each["name"]] = self.upload(
                np.empty(self.value(each["length"]), each["dtype"].lower())
            )
        for each in self.description["constants"]:
            self.buffers[each["name"]] = self.upload((self.folder / each["file"]).read_bytes())
        for stage in self.description["stages"]:
            self.launch(stage)
        return {name: self.download(array, self.buffers[name]) for name, array in written.items()}

    def word(self, word):
        if word["kind"] in ("tag", "offset", "first_program"):
            return bytes(8)
        layout = {"integer": "<q", "float32": "<f4x", "float64": "<d"}[word["kind"]]
        return struct.pack(layout, self.value(word["of"]))

    def launch(self, stage):
        source = (self.folder / stage["source"]).read_text()
        program = self.cl.Program(self.context, source).build(stage["options"], cache_dir=False)
        programs = [self.value(stage["programs"][axis]) for axis in stage["grid_axes"]]
        block = stage["block"]
        blocks = -(-np.array(programs) // block) if stage["packed"] else np.array(programs)
        threads = blocks * block
        status = self.upload(bytes(STATUS.size))
        scratch = self.upload(bytes(8 + threads.prod() * stage["scratch_bytes_per_thread"]))
        arrays = [self.buffers[each["arrays"][0]] for each in stage["buffers"]]
        words = b"".join(map(self.word, stage["words"]))
        kernel = self.cl.Kernel(program, stage["entry"])
        kernel(self.queue, threads.tolist(), block, words, status, scratch, *arrays)
        fields = STATUS.unpack(self.download(bytearray(STATUS.size), status))
        _stop, failed, _capacity, _printed, _tag, site, *details = fields
        if failed:
            raise RuntimeError(stage["sites"][site]["text"].format(*details))


def integers(*shape):
    return np.random.default_rng(0).integers(-4, 5, shape).astype(np.float32)


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_fused_function_runs_at_other_sizes_from_its_description(tmp_path, is_stored):
    path = (
        FIXTURE if is_stored else centre.compile(integers(8, 4), 1.0).export(tmp_path, "opencl")[0]
    )
    x = integers(300, 77)
    assert np.array_equal(Host(path)(x=x, gain=2.0)["result"], (x - x.sum(0)) * 2 + 0.5)


def test_a_thread_kernel_keeps_its_checks_whatever_the_example_proved(tmp_path):
    compiled = row_sums[(4,), (32,)].compile(integers(4, 64), lw.empty(4), 0)
    host, x = Host(compiled.export(tmp_path, "opencl")[0]), integers(9, 100)
    out = host(programs=8, X=x, O=np.empty(8, np.float32), offset=1)["O"]
    assert np.array_equal(out, x[1:].sum(1))
    with pytest.raises(RuntimeError, match="'row_sums': index 9 is out of bounds for axis 0 of X"):
        host(programs=8, X=x, O=out, offset=2)


@pytest.mark.parametrize(
    ("language", "file", "entry"),
    [("cuda", "cu", "__global__"), ("hip", "hip", "__global__"), ("metal", "metal", "kernel void")],
)
def test_each_language_has_its_source_and_its_description(tmp_path, language, file, entry):
    compiled = row_sums[(4,), (32,)].compile(integers(4, 64), lw.empty(4), 0)
    description, source = compiled.export(tmp_path, language)
    (stage,) = json.loads(description.read_text())["stages"]
    assert source.name == stage["source"] == f"lw_row_sums.{file}"
    assert entry in source.read_text()
    assert f" {stage['entry']}(" in source.read_text()
    assert "O[row] = lw.group_sum(total)" in source.read_text()
    assert (stage["packed"], stage["block"]) == (False, [32, 1, 1])
