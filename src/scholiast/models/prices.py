"""The cost of tokens, in US dollars. An unknown cost is None, and never zero."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from scholiast.core.settings.schema import ModelSettings
from scholiast.models.endpoint import Endpoint
from scholiast.models.messages import Usage
from scholiast.models.provider_registry import get_provider

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

_MAX_TOKEN_COUNT = 1 << 31
_CATALOG_PROVIDER_IDS = {"xai": "x-ai"}


@dataclass(frozen=True)
class Pricing:
    endpoint: Endpoint
    settings: ModelSettings

    def compute_cost(
        self, usage: Usage, *, reported_cost: float | None = None, cache_write_tokens: int = 0
    ) -> float | None:
        """Return the cost of `usage`.

        The sources, in order of precedence, are the prices in the settings, the provider's `reported_cost`, and the
        catalog that is bundled with genai-prices.
        """
        input_price = self.settings.input_price
        output_price = self.settings.output_price
        if input_price is not None and output_price is not None:
            return (usage.input_tokens * input_price + usage.output_tokens * output_price) / 1e6
        if reported_cost is not None:
            return reported_cost
        if self._is_free:
            return 0.0
        # The catalog also lists models for which it has no price, and reports their cost as zero.
        if not self._catalog_entry or not (self._catalog_entry.total_price or self.endpoint.model.endswith(":free")):
            return None
        calculation = self._look_up_price(usage, cache_write_tokens)
        return float(calculation.total_price) if calculation else None

    def add_cost(self, usage: Usage, *, reported_cost: float | None = None, cache_write_tokens: int = 0) -> Usage:
        """Return `usage` with its cost. Raise ValueError for an impossible token count, which would corrupt budgets."""
        for token_count in (usage.input_tokens, usage.output_tokens, usage.cached_tokens):
            if not 0 <= token_count < _MAX_TOKEN_COUNT:
                raise ValueError(f"the token count {token_count} is out of range")
        cost = self.compute_cost(usage, reported_cost=reported_cost, cache_write_tokens=cache_write_tokens)
        return replace(usage, cost=cost)

    def get_context_tokens(self) -> int | None:
        """Return the size of the context window, from the settings or else from the catalog."""
        if self.settings.context_tokens:
            return self.settings.context_tokens
        return self._catalog_entry.model.context_window if self._catalog_entry else None

    @cached_property
    def _catalog_entry(self) -> PriceCalculation | None:
        return self._look_up_price(Usage(1, 1), 0)

    @property
    def _is_free(self) -> bool:
        endpoint = self.endpoint
        if endpoint.is_ollama_cloud:
            return False
        return endpoint.provider == "local" or (get_provider(endpoint.provider).is_self_hosted and endpoint.is_private)

    def _look_up_price(self, usage: Usage, cache_write_tokens: int) -> PriceCalculation | None:
        endpoint = self.endpoint
        is_compatible = endpoint.provider == "compatible"
        if get_provider(endpoint.provider).is_self_hosted or (is_compatible and endpoint.is_private):
            return None
        import genai_prices

        catalog_usage = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=cache_write_tokens,
        )
        try:
            if is_compatible:
                return genai_prices.calc_price(catalog_usage, endpoint.model, provider_api_url=endpoint.url)
            provider_id = _CATALOG_PROVIDER_IDS.get(endpoint.provider, endpoint.provider)
            return genai_prices.calc_price(catalog_usage, endpoint.model, provider_id=provider_id)
        except LookupError, ValueError:  # the model is not listed, or the token counts are inconsistent
            return None
