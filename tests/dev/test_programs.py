"""Local data is opened only by a version of Postgres that suits it."""

import pytest

from greenroom.dev import programs
from greenroom.dev.errors import CannotStart
from greenroom.dev.servers import Postgres


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine with no servers, where nothing can be installed. Calling it puts a Postgres last on its PATH."""
    (tmp_path / "file").touch()
    monkeypatch.setattr(programs, "cache_folder", lambda: tmp_path / "file" / "cache")
    monkeypatch.setattr(programs, "POSTGRES_FOLDERS", ())
    folders = [tmp_path / "empty"]
    monkeypatch.setenv("PATH", str(folders[0]))

    def add_postgres(version):
        folders.append(folder := tmp_path / version)
        folder.mkdir()
        for name in ("postgres", "initdb"):
            (folder / name).write_text(f"#!/bin/sh\necho '{name} (PostgreSQL) {version}'\n")
            (folder / name).chmod(0o755)
        monkeypatch.setenv("PATH", ":".join(map(str, folders)))
        return folder

    return add_postgres


def test_new_data_gets_the_first_postgres_that_is_new_enough(machine, tmp_path):
    _, first, _ = machine("9.6.24"), machine("17.2"), machine("15.4")
    assert programs.find_postgres(None, None, tmp_path) == first


def test_old_data_gets_the_version_that_made_it(machine, tmp_path):
    _, maker = machine("17.2"), machine("15.4")
    assert programs.find_postgres(15, None, tmp_path) == maker


def test_data_whose_version_cannot_be_had_is_refused_and_left_alone(machine, tmp_path):
    machine("17.2")
    (data := tmp_path / "data").mkdir()
    (data / "PG_VERSION").write_text("15\n")
    with pytest.raises(CannotStart, match=r"made by Postgres 15.*apt install postgresql-15"):
        Postgres(data, tmp_path, tmp_path, {})
    assert [each.name for each in data.iterdir()] == ["PG_VERSION"]


def test_a_folder_that_is_not_postgres_data_is_refused(tmp_path):
    with pytest.raises(CannotStart, match="is not Postgres data"):
        Postgres(tmp_path, tmp_path, tmp_path, {})


def test_a_failed_install_says_why_and_how_to_install_by_hand(machine, tmp_path):
    with pytest.raises(CannotStart, match=r"(?s)Not a directory.*apt install redis-server.*GREENROOM_REDIS_URL"):
        programs.find_redis(tmp_path)
