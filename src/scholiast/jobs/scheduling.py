"""Parses cron expressions and intervals, and computes their due times."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from fractions import Fraction
from itertools import count
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from scholiast.core.errors import MisuseError

_INTERVAL = re.compile(r"(?i:every\s+)?(?P<count>[0-9]{1,6}(?:\.[0-9]{1,6})?)\s*(?P<unit>[^\W\d]+)")
_DAY_SECONDS = 86400
_UNIT_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), _DAY_SECONDS),
    **dict.fromkeys(("w", "week", "weeks"), 7 * _DAY_SECONDS),
}
CRON_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True)
class Schedule:
    """A validated schedule. The constructor raises `MisuseError` for an invalid `text` or `zone`."""

    text: str  # a cron expression, or an interval such as "90m"
    zone: str  # an IANA time zone

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.zone)
        except ZoneInfoNotFoundError, ValueError, OSError:
            raise MisuseError(f"There is no time zone {self.zone}. Name one such as Europe/Oslo.") from None
        try:
            next(self.iterate_due_times(datetime.now().timestamp(), 0))
        except (CronSimError, StopIteration, ArithmeticError, ValueError) as error:
            cause = f" ({error})" if isinstance(error, CronSimError) else ""
            raise MisuseError(f'{self.text!r} is not a schedule{cause}. Give one like "0 18 * * *" or "2h".') from None

    def iterate_due_times(self, after: float, anchor: float) -> Iterator[float]:
        """Return the due times later than `after`, in order.

        A cron expression uses local time, as Debian's cron does: a run in an hour that daylight saving skips is due
        after the change, and a run in a repeated hour is due once.

        An interval counts from `anchor`, in both directions. An interval of whole days keeps the anchor's local time.
        """
        zone = ZoneInfo(self.zone)
        text = self.text.strip()
        if interval := _INTERVAL.fullmatch(text):
            due_times = _iterate_interval_times(interval, zone, after, anchor)
        else:
            cron_times = CronSim(CRON_ALIASES.get(text.lower(), text), datetime.fromtimestamp(after, zone))
            due_times = (cron_time.timestamp() for cron_time in cron_times)
        return (due_time for due_time in due_times if due_time > after)


def _iterate_interval_times(interval: re.Match[str], zone: ZoneInfo, after: float, anchor: float) -> Iterator[float]:
    """Return the multiples of `interval` from `anchor`, starting shortly before `after`."""
    seconds, unit_seconds = _parse_interval(interval)
    start_time = datetime.fromtimestamp(int(anchor), zone)
    multiples = count(int((after - anchor) // seconds) - 1)
    if unit_seconds >= _DAY_SECONDS and seconds % _DAY_SECONDS == 0:
        return ((start_time + timedelta(seconds=multiple * seconds)).timestamp() for multiple in multiples)
    return (start_time.timestamp() + multiple * seconds for multiple in multiples)


def _parse_interval(interval: re.Match[str]) -> tuple[int, int]:
    """Return the lengths of the interval and of its unit, in seconds."""
    unit = interval["unit"]
    if unit == "M":
        raise MisuseError(f'The unit M in {interval[0]!r} is ambiguous. Write m for minutes, or "@monthly".')
    unit_seconds = _UNIT_SECONDS.get(unit.lower())
    if not unit_seconds:
        raise MisuseError(
            f"The unit {unit} in {interval[0]!r} is not supported. Use s, m, h, d or w. "
            'For months or years, give a cron expression such as "0 9 1 * *".'
        )
    seconds = Fraction(interval["count"]) * unit_seconds
    if seconds < 1 or not seconds.is_integer():
        raise MisuseError(f"The interval {interval[0]!r} must be a whole number of seconds, and at least 1.")
    return int(seconds), unit_seconds


def get_local_time_zone() -> str:
    """Return the name of this machine's time zone."""
    from tzlocal import get_localzone_name

    return get_localzone_name() or "UTC"
