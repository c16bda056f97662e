import os

from collector.sources.offline import list_inputs


def test_an_unreadable_folder_does_not_hide_the_others(tmp_path, monkeypatch):
    for name in ("a", "private", "z"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").touch()

    def scandir(path, real=os.scandir):  # root may read anything, so a mode would not do
        if path.endswith("private"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    errors = []
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        inputs = list_inputs([tmp_path], errors.append)
    assert [item.name for item in inputs] == ["a/file", "z/file"]
    assert ["private (Permission denied)" in str(error) for error in errors] == [True]


def test_a_named_file_stays_named_when_its_folder_is_named_too(tmp_path):
    for name in ("bug.ascdump", "other.tar"):
        (tmp_path / name).touch()
    for paths in ([tmp_path, tmp_path / "bug.ascdump"], [tmp_path / "bug.ascdump", tmp_path]):
        assert [(it.name, it.named) for it in list_inputs(paths)] == [("bug.ascdump", True), ("other.tar", False)]
