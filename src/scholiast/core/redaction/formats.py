"""Secrets that are recognizable without a variable name: provider tokens, webhooks, private keys, URL passwords.

Each pattern starts with a literal, which `re` finds quickly. A repetition that can be followed by a failure is
bounded or guarded by a lookbehind, which keeps the search linear.
"""

import re
from collections.abc import Iterator

from scholiast.core.redaction.assignments import is_placeholder

PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,40}PRIVATE KEY(?: BLOCK)?-----"
    # Key material must follow, or this is prose about the header.
    r"(?:(?:(?!-----)[\s\S]){0,300}?[A-Za-z0-9+/]{20}|(?:\r?\n[A-Za-z0-9+/]{8,19}+){2})"
    r"(?:(?:(?!-----)[\s\S]){0,16000}+-----END [A-Z0-9 ]{0,40}-----"
    r"|[A-Za-z0-9+/=]*+(?:(?:\\[rn]|[\s\"',>#]){1,80}+[A-Za-z0-9+/=]{16,}+)*+)"  # truncated before its footer
)

# Where a pattern has a group, only the group is secret.
_PATTERNS_BY_PROVIDER = {
    "1Password": r"ops_eyJ[\w+/=-]{100,}",
    "age": r"AGE-SECRET-KEY-1[A-Z0-9]{58}",
    "Alibaba Cloud": r"LTAI(?<!\wLTAI)[A-Za-z0-9]{20}\b",
    "Anthropic, OpenAI, OpenRouter": r"sk-(?<![\w-]sk-)(?=[\w-]*[A-Z\d])[\w-]{20,}",
    "Atlassian": r"ATATT3[\w=-]{100,}",
    "AWS": r"A[KS]IA[A-Z0-9]{16}\b",
    "Azure shared access signature": r"sig=(?<=[?&;]sig=)([A-Za-z0-9%+/=]{40,})",
    "Brevo": r"xkeysib-[0-9a-f]{64}-\w{16}",
    "Databricks": r"dapi[0-9a-f]{32}(?:-\d)?",
    "DigitalOcean": r"do[opr]_v1_[0-9a-f]{64}",
    "Discord webhook": r"discord(?:app)?\.com/api/(?:v\d{1,2}/)?webhooks/\d{5,25}/([\w-]{20,})",
    "Docker Hub": r"dckr_[po]at_[\w-]{20,}",
    "Doppler": r"dp\.(?:pt|st|sa|ct)\.(?:[\w-]{1,35}\.)?[A-Za-z0-9]{40,}",
    "GitHub": r"gh[pousr]_[A-Za-z0-9]{30,}",
    "GitHub fine-grained": r"github_pat_\w{30,}",
    "GitLab": r"gl(?:pat|ptt|rt|dt|cbt|oas|agent)-[\w-]{20,}(?:\.\w{2}\.\w{9})?",
    "Google API": r"AIza[\w-]{35}",
    "Google OAuth client": r"GOCSPX-[\w-]{28,}",
    "Google OAuth token": r"ya29\.[\w.-]{30,}",
    "Grafana": r"gl(?:sa_\w{41}|c_[A-Za-z0-9+/]{32,}=*)",
    "Groq": r"gsk_[A-Za-z0-9]{30,}",
    "HashiCorp Vault": r"hv[sb]\.[\w-]{24,}",
    "Hugging Face": r"hf_[A-Za-z0-9]{30,}",
    "JSON Web Token": r"eyJ(?<![\w-]eyJ)[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{10,}",
    "Linear": r"lin_api_[A-Za-z0-9]{40}",
    "Mailgun": r"key-(?<![\w-]key-)[0-9a-f]{32}\b",
    "Microsoft Teams webhook": r"webhook\.office\.com/webhookb2/([\w@/-]{60,})",
    "New Relic": r"NR(?:AK|II|JS)-[\w-]{19,}",
    "Notion": r"ntn_[A-Za-z0-9]{40,}",
    "npm": r"npm_[A-Za-z0-9]{30,}",
    "Perplexity": r"pplx-[A-Za-z0-9]{40,}",
    "PlanetScale": r"pscale_(?:tkn|oauth|pw)_[\w=.-]{32,}",
    "Postman": r"PMAK-[0-9a-f]{24}-[0-9a-f]{34}",
    "Pulumi": r"pul-[0-9a-f]{40}",
    "PyPI": r"pypi-[\w-]{50,}",
    "Replicate": r"r8_(?<!\wr8_)[A-Za-z0-9]{37}\b",
    "RubyGems": r"rubygems_[0-9a-f]{48}",
    "Scholiast": r"scholiast_[0-9a-f]{48}",
    "SendGrid": r"SG\.[\w-]{16,32}+\.[\w-]{30,}",
    "Sentry": r"sntry[su]_[\w+/=]{60,}",
    "Shopify": r"shp(?:at|ca|pa|ss)_[0-9a-fA-F]{32}",
    "Slack": r"x(?:ox[abeprs]|app-\d)-[\w-]{10,}",
    "Slack webhook": r"hooks\.slack\.com/(?:services|workflows|triggers)/([A-Za-z0-9+/]{20,})",
    "Square": r"sq0(?:atp|csp)-[\w-]{22,}",
    "Stripe restricted": r"rk_(?:live|test|prod)_\w{16,}",
    "Stripe secret": r"sk_(?:live|test|prod)_\w{16,}",
    "Stripe webhook": r"whsec_[A-Za-z0-9+/]{24,}=*",
    "Supabase": r"sb(?:p_[0-9a-f]{40}|_secret_[\w-]{20,})",
    "Tailscale": r"tskey-[a-z]{3,10}-[\w-]{20,}",
    "Tavily": r"tvly-[\w-]{30,}",
    "Telegram": r":(?<=\d{6}:)(AA[\w-]{32,})",
    "Twilio": r"SK(?<!\wSK)[0-9a-f]{32}\b",
    "xAI": r"xai-[A-Za-z0-9]{30,}",
}
_PATTERNS = [
    PRIVATE_KEY,
    re.compile(r"Bearer (?=[\w.~+/-]*[\d=])([\w.~+/=-]{16,})"),
    re.compile(r"uthorization[\"']?: [\"']?(?:Basic|Token|Bot|bearer) (?=[\w.~+/-]*[A-Z\d=])([\w.~+/=-]{16,})"),
    *(re.compile(pattern, re.ASCII) for pattern in _PATTERNS_BY_PROVIDER.values()),
]
_PASSWORD_PATTERNS = [
    re.compile(r"://[^\s/:@]{0,100}+:(?![$<{*\[%])([^\s/\"]{3,200})@"),
    re.compile(r"curl [^\n]{0,200}?(?<= )(?:-u|--user) [\"']?[^\s:]{1,100}+:(?![$<{*\[%])([^\s\"']{4,200})"),
]

# The end of a private key whose header is not in the text, as in the output of `tail`.
_PRIVATE_KEY_FOOTER = re.compile(r"-----END [A-Z0-9 ]{0,40}PRIVATE KEY(?: BLOCK)?-----")
_REVERSED_KEY_BODY = re.compile(r"\s*+[A-Za-z0-9+/=]{1,76}+(?:\s++[A-Za-z0-9+/=]{40,76}+)++")


def find_formatted_secrets(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end offset of each secret in `text` that has a known format."""
    for pattern in _PATTERNS:
        for match in pattern.finditer(text):
            yield match.span(pattern.groups)
    for pattern in _PASSWORD_PATTERNS:
        for match in pattern.finditer(text):
            if not is_placeholder(match[1]):
                yield match.span(1)
    previous_end = 0
    for footer in _PRIVATE_KEY_FOOTER.finditer(text):
        if body := _REVERSED_KEY_BODY.match(text[previous_end : footer.start()][::-1]):
            yield footer.start() - body.end(), footer.end()
        previous_end = footer.end()
