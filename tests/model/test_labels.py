import pytest

from collector.common.errors import AscdumpError
from collector.model.labels import Labels, TensorLabel
from tests.support.processes import ROOT

EXAMPLE = ROOT / "config" / "labels.example.toml"


def load(tmp_path, content):
    (tmp_path / "labels.toml").write_bytes(content)
    return Labels.load(tmp_path / "labels.toml")


def test_the_example():
    labels = Labels.load(EXAMPLE)
    assert labels.tensor(10) == TensorLabel("feature_map", "NC1HWC0", (1, 20, 4, 4))
    assert (labels.describe(32, "tensor"), labels.desc_named("top_k")) == ("desc 32 (top_k)", 32)
    assert [labels.name(desc, "timestamp") for desc in (1, 0x66, 0x10001, 7)] == [
        "TIME_STAMP_WRAP_MC2_CTX",
        "TIME_STAMP_MATMUL_OBJ",
        "CopyIn",
        None,
    ]


def test_as_a_windows_editor_saves_it(tmp_path):
    assert load(tmp_path, b"\xef\xbb\xbf" + EXAMPLE.read_bytes().replace(b"\n", b"\r\n")) == Labels.load(EXAMPLE)


@pytest.mark.parametrize("key", ["26", "026", "0x1a", "0X1A", '"0x001A"'])
def test_a_desc_in_decimal_or_hex(tmp_path, key):
    assert load(tmp_path, f'[tensors]\n{key} = "输出"'.encode()).name(26, "tensor") == "输出"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'[tensors]\n16 = "a"\n0x10 = "b"', "desc 16 is labelled twice"),
        (b"[tensors]\ny = 2", r"\[tensors\] y: a desc is a 32-bit number"),
        (b'[tensors]\n1 = { layout = "NCHW" }', "'NCHW'.*NC1HWC0, FRACTAL_Z"),
        (b"[tensors]\n1 = { shape = [4, 0] }", r"shape\[1\]"),
        (b'1 = "x"', r"under \[tensors\]"),
        (b"[tensors]\n1 = x", "line 2"),
        ('[tensors]\n1 = "x"'.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_wrong_file_names_the_cause(tmp_path, content, message):
    with pytest.raises(AscdumpError, match=message):
        load(tmp_path, content)
