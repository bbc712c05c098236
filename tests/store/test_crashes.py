from tests.support.crashes import survive


def test_nothing_acknowledged_is_lost_or_doubled_when_processes_are_killed(tmp_path):
    assert all(survive(tmp_path, kills=20).values())
