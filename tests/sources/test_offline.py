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
