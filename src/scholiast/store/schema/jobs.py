"""The runs of scheduled jobs and of board tasks, their deliveries, and the tasks."""

from sqlalchemy import JSON, Column, Double, ForeignKey, Integer, LargeBinary, Table, Text, UniqueConstraint

from scholiast.store.schema.common import ID_TYPE, create_id_column, metadata

job_runs = Table(
    "job_runs",
    metadata,
    create_id_column(),
    Column("job", Text, nullable=False),
    Column("due", Double),  # null for a manual run
    Column("status", Text, nullable=False, index=True),
    Column("snapshot", Text),  # kept only for the job's last run that passed its checks
    Column("facts", JSON, nullable=False),  # the result of the run
    UniqueConstraint("job", "due"),  # prevents two runs for one due time
)

deliveries = Table(
    "deliveries",
    metadata,
    create_id_column(),
    Column("run", ID_TYPE, ForeignKey(job_runs.c.id, ondelete="CASCADE"), nullable=False, index=True),
    Column("target", Text, nullable=False),  # a gateway chat or a key of notify.targets, never a URL
    Column("channel", Text, nullable=False),
    Column("status", Text, nullable=False, index=True),
    Column("attempts", Integer, nullable=False),
    Column("queued", Double, nullable=False),
    Column("last_attempt", Double),
    Column("next_attempt", Double, nullable=False),
    Column("reason", Text, nullable=False),
)

delivery_files = Table(
    "delivery_files",
    metadata,
    create_id_column(),
    Column("run", ID_TYPE, ForeignKey(job_runs.c.id, ondelete="CASCADE"), nullable=False, index=True),
    Column("name", Text, nullable=False),
    Column("content", LargeBinary, nullable=False),
)

board_tasks = Table(
    "board_tasks",
    metadata,
    create_id_column(),
    Column("name", Text, nullable=False, unique=True),  # the public id, which is random, as it spans the experts
    Column("status", Text, nullable=False, index=True),
    Column("definition", JSON, nullable=False),
    Column("state", JSON, nullable=False),
)
