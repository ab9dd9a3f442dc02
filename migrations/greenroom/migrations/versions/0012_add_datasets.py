"""Count a dataset as one verdict, and keep each trial's evaluations"""

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    pass
