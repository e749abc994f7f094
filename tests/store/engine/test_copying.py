from contextlib import closing

import pytest
from sqlalchemy import text

from controlplane.changes.requests import SetBreaker
from controlplane.changes.submit import submit
from controlplane.plane import ControlPlane
from model.access import LOCAL
from model.errors import StoreError
from store import tokens
from store.engine import copying
from store.engine.database import Store
from store.engine.migrate import format_of, migrate
from store.tables import metadata
from tests.support.stored import NOW, SERVICE, add, fell_back, record, report, score, summary


def fill(store):
    add(store, [record(id="a", scores={"忠实度": 0.5}), fell_back(id="back\\slash"), record()])
    score(store, "waiting", 0.25)
    report(store, "pod", breakers=[{"name": "primary", "state": "open"}])
    ask = SetBreaker(breaker="primary", state="open", reason="line\nbreak")
    submit(ControlPlane(store, clock=lambda: NOW), LOCAL, SERVICE, ask)
    with store.write() as session:
        tokens.create(session, "ci", "app", None, NOW)


def everything(store):
    with store.read() as session:
        return {t.name: session.execute(t.select().order_by(*t.primary_key)).all() for t in metadata().sorted_tables}


def copy(source, target, **options):
    with closing(Store(source, as_is=True)) as old, closing(Store(target, as_is=True)) as new:
        return copying.copy(old, new, **options)


def test_a_copy_on_postgresql_has_every_row_and_takes_new_ones(store, db, postgres):
    fill(store)
    target = postgres.new_database()

    copy(db, target)

    with closing(Store(target)) as copied:
        assert everything(copied) == everything(store)
        reply = add(copied, [record(id="a"), record(id="new"), record(service="new service")])
        assert (reply.accepted, reply.duplicates) == (2, 1)
        assert report(copied, "new pod", breakers=[{"name": "primary", "state": "open"}]) == 2


def test_a_backup_is_of_one_instant_though_writing_goes_on(store, tmp_path):
    fill(store)
    before = everything(store)

    copying.back_up(store, tmp_path / "backup.db", lambda done, total: add(store, [record()]))

    with closing(Store(str(tmp_path / "backup.db"))) as restored:
        assert everything(restored) == before
        assert summary(restored).requests == 3 < summary(store).requests


def test_a_backup_that_fails_leaves_no_file_and_none_is_overwritten(store, tmp_path):
    fill(store)
    folder = tmp_path / "backups"
    folder.mkdir()

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        copying.back_up(store, folder / "b.db", interrupt)
    assert list(folder.iterdir()) == []

    (folder / "b.db").write_text("precious")
    with pytest.raises(StoreError, match="never overwrites"):
        copying.back_up(store, folder / "b.db")
    assert (folder / "b.db").read_text() == "precious"


def test_a_target_that_holds_data_is_refused_and_an_unused_one_is_not(store, db, tmp_path):
    source = str(tmp_path / "source.db")
    with closing(Store(source)) as old:
        fill(old)

    assert copy(source, db) > 0
    before = everything(store)
    with pytest.raises(StoreError, match="already holds"):
        copy(source, db)
    assert everything(store) == before


def test_another_programs_database_is_neither_a_source_nor_a_target(store, db, tmp_path):
    foreign = str(tmp_path / "foreign.db")
    with closing(Store(foreign, as_is=True)) as other, other.write() as session:
        session.execute(text("CREATE TABLE invoices (id integer)"))

    with pytest.raises(StoreError, match="not a Breakerboard store"):
        copy(foreign, db)
    with pytest.raises(StoreError, match="another program's tables"):
        copy(db, foreign)


def test_backing_up_before_an_upgrade_migrates_neither_the_store_nor_the_backup(db, tmp_path):
    with closing(Store(db, as_is=True)) as old:
        with old.write() as session:
            migrate(session, "0001")

        copying.back_up(old, tmp_path / "backup.db")

        with closing(Store(str(tmp_path / "backup.db"), as_is=True)) as backup:
            for each in (old, backup):
                with each.read() as session:
                    assert format_of(session) == "0001"
