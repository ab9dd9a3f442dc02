"""Every accepted run ends with the right verdicts under the faults that are quick to cause."""

from tests.chaos import faults
from tests.chaos.fault_runner import Form, run_faults

# Starting processes and waiting for Postgres to break a lock take time, so those are left to `make chaos`.
SLOW = (faults.restart_each_process_with_sigterm, faults.pause_a_worker_that_has_a_run_locked)
SHORT = Form(
    tuple(fault for fault in faults.ALL if fault not in SLOW),
    slots=8,
    tests=8,
    model_seconds=0.02,
    verdicts_first=0,
    heals=False,
    lease_seconds=2,
)


async def test_every_accepted_run_ends_with_the_right_verdicts_whatever_dies(tmp_path):
    wrong = {figures.fault: figures.wrong async for figures in run_faults(tmp_path, SHORT)}
    assert wrong == {fault: [] for fault in SHORT.faults}
