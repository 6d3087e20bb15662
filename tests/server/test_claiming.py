import os

from mixwell_server.home import FolderHome


def test_a_worker_claims_the_folder_that_is_needed_most(tmp_path):
    homes = [FolderHome(tmp_path, "cluster") for _ in range(4)]
    assert [home.folder.name for home in homes] == [f"worker-{number}" for number in range(4)]
    for home, drained_at in (homes[0], 100), (homes[1], 300), (homes[3], 200):
        home.mark_drained()
        os.utime(home.folder / "drained", (drained_at, drained_at))
    for home in homes:
        home.close()

    again = [FolderHome(tmp_path, "cluster") for _ in range(5)]
    assert [home.folder.name[-1] for home in again] == list("21304")
    assert not list(tmp_path.glob("*/drained"))
    for home in again:
        home.close()
