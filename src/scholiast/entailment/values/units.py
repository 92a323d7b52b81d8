"""Units of measurement and currencies, with exact conversion factors."""

from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True, slots=True)
class Unit:
    """A unit. A conversion within one `system` is exact, and one between systems is usually rounded."""

    dimension: str
    system: str
    factor: Fraction
    offset: Fraction = Fraction(0)

    def convert_to_base(self, amount: Fraction) -> Fraction:
        return amount * self.factor + self.offset


# Each key lists the names of one unit. A name with an uppercase letter is case-sensitive, and "_" denotes a space.
# A name that is listed more than once is ambiguous, and its first entry is the usual meaning.
_FACTORS: dict[tuple[str, str], dict[str, str | int]] = {
    ("duration", "clock"): {
        "ns nanosecond": "1e-9",
        "µs μs usec microsecond": "1e-6",
        "ms msec millisecond": "1e-3",
        "s sec second": 1,
        "min minute m": 60,
        "h hr hour": 3600,
        "d day": 86_400,
        "wk week": 604_800,
        "fortnight": 1_209_600,
    },
    ("duration", "calendar"): {
        "month": 2_629_800,
        "yr year": 31_557_600,
        "decade": 315_576_000,
        "century centuries": 3_155_760_000,
    },
    ("business days", "clock"): {"business_day working_day workday": 1},
    ("length", "metric"): {
        "nm nanometre nanometer": "1e-9",
        "µm μm micrometre micrometer micron": "1e-6",
        "mm millimetre millimeter": "1e-3",
        "cm centimetre centimeter": "1e-2",
        "m metre meter": 1,
        "km kilometre kilometer": 1000,
    },
    ("length", "imperial"): {
        "inch inches": "0.0254",
        "ft foot feet": "0.3048",
        "yd yard": "0.9144",
        "mi mile": "1609.344",
    },
    ("speed", "metric"): {"km/h kph kmh": 1},
    ("speed", "imperial"): {"mph": "1.609344"},
    ("currency", "USD"): {"$ US$ usd dollar us_dollar": 1, "¢ cent": "0.01"},
    ("currency", "EUR"): {"€ eur euro": 1, "cent": "0.01"},
    ("currency", "GBP"): {"£ gbp pound pounds_sterling": 1, "pence": "0.01"},
    ("currency", "JPY"): {"¥ jpy yen": 1},
    ("currency", "CNY"): {"¥ cny rmb yuan": 1},
    ("currency", "INR"): {"₹ inr rupee": 1},
    ("currency", "CHF"): {"chf franc": 1},
    ("currency", "CAD"): {"C$ CA$ CAD canadian_dollar": 1},
    ("currency", "AUD"): {"A$ AU$ AUD australian_dollar": 1},
    ("currency", "BRL"): {"R$ BRL": 1},
    ("currency", "KRW"): {"₩ KRW": 1},
    ("currency", "RUB"): {"₽ RUB rouble ruble": 1},
    ("currency", "BTC"): {"₿ BTC bitcoin": 1},
    **{
        ("currency", code): {code: 1}
        for code in ("CZK", "DKK", "HKD", "MXN", "NOK", "NZD", "PLN", "SEK", "SGD", "TRY", "ZAR")
    },
    ("mass", "metric"): {
        "ng nanogram": "1e-9",
        "µg μg mcg microgram": "1e-6",
        "mg milligram": "1e-3",
        "g gram": 1,
        "kg kilo kilogram": 1000,
        "tonne ton": "1e6",
    },
    ("mass", "imperial"): {"oz ounce": "28.349523125", "lb lbs pound": "453.59237"},
    ("volume", "metric"): {
        "µl μl microlitre microliter": "1e-6",
        "ml millilitre milliliter": "1e-3",
        "cl centilitre centiliter": "1e-2",
        "l litre liter": 1,
        "megalitre megaliter": "1e6",
    },
    ("volume", "imperial"): {"gallon": "3.785411784"},
    ("data", "binary"): {
        "bit": "1/8",
        "B byte": 1,
        "kb kib kilobyte kibibyte": 1024,
        "mb mib megabyte mebibyte": 1024**2,
        "gb gib gigabyte gibibyte": 1024**3,
        "tb tib terabyte tebibyte": 1024**4,
        "pb pib petabyte": 1024**5,
    },
    ("data", "decimal"): {
        "bit": "1/8",
        "B byte": 1,
        "kb kilobyte": 1000,
        "mb megabyte": 1000**2,
        "gb gigabyte": 1000**3,
        "tb terabyte": 1000**4,
        "pb petabyte": 1000**5,
        "kbit kilobit": 125,
        "Mb mbit megabit": 125 * 1000,
        "Gb gbit gigabit": 125 * 1000**2,
    },
    ("bandwidth", "metric"): {"bps": 1, "kbps": "1e3", "mbps": "1e6", "gbps": "1e9"},
    ("power", "metric"): {
        "mW milliwatt": "1e-3",
        "W watt": 1,
        "kw kilowatt": "1e3",
        "MW megawatt": "1e6",
        "gw gigawatt": "1e9",
    },
    ("energy", "metric"): {"J joule": 1, "kj kilojoule": "1e3", "wh": 3600, "kwh": "3.6e6", "MWh": "3.6e9"},
    ("voltage", "metric"): {"mV millivolt": "1e-3", "V volt": 1, "kv kilovolt": "1e3"},
    ("current", "metric"): {"mA milliamp": "1e-3", "amp ampere": 1},
    ("pressure", "metric"): {"Pa pascal": 1, "hpa": 100, "kpa": "1e3", "bar": "1e5", "MPa": "1e6"},
    ("pressure", "imperial"): {"psi": "6894.757", "mmhg": "133.322"},
    ("frequency", "metric"): {"hz hertz": 1, "khz kilohertz": "1e3", "mhz megahertz": "1e6", "ghz gigahertz": "1e9"},
    ("percentage", "metric"): {"% percent per_cent pct": 1, "‰": "0.1"},
    ("percentage points", "metric"): {"percentage_point": 1, "basis_point": "0.01"},
}
_TEMPERATURE_UNITS = {
    "°c ℃ celsius centigrade degree_celsius degrees_celsius degrees_c ° degree": Unit(
        "temperature", "celsius", Fraction(1), Fraction("273.15")
    ),
    "°f ℉ fahrenheit degree_fahrenheit degrees_fahrenheit degrees_f": Unit(
        "temperature", "fahrenheit", Fraction(5, 9), Fraction("459.67") * Fraction(5, 9)
    ),
    "kelvin": Unit("temperature", "kelvin", Fraction(1)),
}


def _index_units() -> dict[str, tuple[Unit, ...]]:
    entries = [
        (names, Unit(dimension, system, Fraction(factor)))
        for (dimension, system), factors in _FACTORS.items()
        for names, factor in factors.items()
    ]
    entries += _TEMPERATURE_UNITS.items()
    units_by_name: defaultdict[str, tuple[Unit, ...]] = defaultdict(tuple)
    for names, unit in entries:
        for name in names.split():
            spelling = name.replace("_", " ")
            units_by_name[spelling] += (unit,)
            if name[-1].isalpha() and (len(name) > 2 or name in ("hr", "yr", "wk", "kg")):
                units_by_name[f"{spelling}s"] += (unit,)
    return dict(units_by_name)


_UNITS_BY_NAME = _index_units()
_UNSCALED_DEGREE_NAMES = ("°", "degree", "degrees")


def get_units(name: str) -> tuple[Unit, ...]:
    """Return each unit that `name` can mean, the usual one first, or an empty tuple if it is no unit."""
    if name in _UNITS_BY_NAME:
        units = _UNITS_BY_NAME[name]
    elif len(name) > 1 or name == "L":  # "5G" is not a mass, and "3D" is not a duration
        units = _UNITS_BY_NAME.get(name.lower(), ())
    else:
        return ()
    if name.lower() in _UNSCALED_DEGREE_NAMES:
        return units + _UNITS_BY_NAME["°f"]
    return units
