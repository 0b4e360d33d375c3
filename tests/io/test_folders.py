from glst.io.folders import cache_folder


def test_the_cache_is_where_the_last_release_put_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("GLST_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert cache_folder() == tmp_path / ".cache/glst"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "scratch"))
    assert cache_folder() == tmp_path / "scratch/glst"
    monkeypatch.setenv("GLST_CACHE", "~/lakes")
    assert cache_folder() == tmp_path / "lakes"
