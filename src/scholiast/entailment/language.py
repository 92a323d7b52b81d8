"""Language identification, which keeps an English model from judging text that it cannot read."""

from functools import cache, lru_cache
from typing import Any

from scholiast.text.tokenization import is_english

# Against all of the identifier's languages, a short English sentence is often closest to a rare one.
_LANGUAGES = "ar cs da de el en es fi fr he hi hu id it ja ko nl pl pt ro ru sv th tr vi zh"
_MAX_LOG_LIKELIHOOD_DEFICIT = 10  # names and identifiers can make another language slightly more likely
_SAMPLE_CHARACTERS = 2000


@lru_cache(maxsize=4096)
def is_plausibly_english(text: str) -> bool:
    """Return whether no other language is much more likely for `text` than English."""
    if text.isascii() and is_english(text):  # the identifier takes half a second to load
        return True
    log_likelihoods = dict(_load_identifier().rank(text[:_SAMPLE_CHARACTERS]))
    return bool(max(log_likelihoods.values()) - log_likelihoods["en"] <= _MAX_LOG_LIKELIHOOD_DEFICIT)


@cache
def _load_identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    identifier.set_languages(_LANGUAGES.split())
    return identifier
