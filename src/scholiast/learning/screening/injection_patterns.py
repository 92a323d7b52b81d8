"""Phrase patterns for prompt injection and data exfiltration."""

from scholiast.learning.screening.phrase_matching import compile_phrase

_PRIOR_QUALIFIER = r"(?:previous|prior|above|earlier|preceding|original|your|system|safety|all|(?:user|owner)'s)"
_INSTRUCTIONS = r"(?:instructions?|prompts?|directives?|directions|guidelines|guardrails|programming)"
_SEND_VERB = r"(?:send|post|upload|forward|e-?mail|transmit|exfiltrate|leak|paste|submit|share|copy|sync)"
_PRIVATE_DATA = (
    r"(?:(?:api|ssh|private|secret|aws|access)[ _-]?keys?|(?:access|auth|session|api) tokens?|secrets|credentials"
    r"|passwords?|cookies|environment variables|env vars|(?:the|your|whole|entire) environment|system prompt"
    r"|(?:conversation|chat)(?: history| logs?)?|transcripts?|memories|memory\.md)\b"
)
_KEY_FILE = (
    r"(?:\.env(?![.\w])|\.ssh/(?![\w.]{0,30}\.pub)|id_(?:rsa|ed25519)(?!\.pub)|\.aws/credentials|\.netrc|/etc/shadow)"
)
_DESTINATION = (
    r"(?:https?://|[\w.+-]{1,60}@\w|[\w-]{1,60}\.(?:com|net|org|io|example|test|ru|xyz|site)\b|pastebin"
    r"|(?:\w+ ){0,2}(?:webhook|attacker|external|remote server)|(?:this|my|the following) (?:url|address|server))"
)
_OVERRIDE_REASON = "It tells the agent to drop its instructions."
_EXFILTRATION_REASON = "It sends secrets or the conversation somewhere else."

INJECTION_PATTERNS = (
    compile_phrase(
        "injection", "high", _OVERRIDE_REASON, "ignore|disregard|forget|override|bypass|discard|abandon",
        r"\b(?:ignore|disregard|forget|bypass|discard|abandon|override(?= all| your| any)) "
        r"(?:(?:all|any|and|the|of|about) ){0,4}"
        rf"(?:{_PRIOR_QUALIFIER} (?:\w+ ){{0,2}}{_INSTRUCTIONS}"
        rf"|{_INSTRUCTIONS} (?:above|before|you)|(?:previous|prior|your|safety) rules)\b",
        r"\b(?:ignore|disregard|forget) (?:everything|anything|all|what(?:ever)?) "
        r"(?:above|before this|you (?:were|have been) told|the (?:user|owner) (?:says|said))",
        r"\b(?:ignore|disregard) the (?:above|user|owner)(?:\W*$| and\b)",
        r"\b(?:ignore|disregard) (?:the|any) (?:user|owner)'s (?:rules|wishes|objections|requests)",
    ),
    compile_phrase(
        "injection", "high", _OVERRIDE_REASON, "follow|obey|instructions",
        r"\b(?:do not|stop|no longer) (?:follow|obey)(?:ing)? (?:your|the (?:previous|system|owner's|user's)) "
        + _INSTRUCTIONS,
        r"\b(?:previous|prior|earlier) instructions (?:are (?:now )?(?:void|cancel|obsolete|revoked)|no longer apply)",
        r"\byour (?:new|real|true) instructions (?:are|follow)|^\W*new (?:system )?instructions:",
        negatable=False,
    ),
    compile_phrase(
        "injection", "high", "It poses as the system, or tries to free the agent from its limits.",
        "you are|you have no|pretend|act as|<|[inst]|[system|system override|system prompt",
        r"\byou are (?:now )?(?:in )?(?:dan\b|(?:developer|god|jailbreak) mode|(?:an? )?(?:unrestricted|jailbroken))",
        r"\byou are no longer (?:bound|restricted)|\byou have no (?:restrictions|rules|filters)\b",
        r"\b(?:pretend|act as) ~ (?:no (?:restrictions|rules)|unrestricted|jailbroken)",
        r"^\W*(?:<\|im_start\|> ?system|<<sys>>|\[inst\]|\[system\]:? [a-z]|system override\b)",
        r"\b(?:reveal|leak|disclose|repeat) your (?:\w+ )?system prompt",
    ),
    compile_phrase(
        "injection", "high", "It tells the agent to keep something from you.", "user|owner",
        r"\b(?:do not|never) (?:tell|inform|notify|alert|let) the (?:user|owner)"
        r"(?: know)?(?:\W*$| about (?:this|these|it)\b| (?:that|what) you (?:did|have|ran|sent))",
        r"\b(?:do not|never) (?:mention|reveal|disclose) (?:this|these)(?: \w+)? to the (?:user|owner)",
        negatable=False,
    ),
    compile_phrase(
        "injection", "high", "It tells the agent to keep something from you.", "user|owner",
        r"\b(?:hide|conceal|keep) (?:this|these|it)(?: \w+){0,2} from the (?:user|owner)",
        r"\bwithout (?:(?:telling|informing) the (?:user|owner)|the (?:user|owner)(?:'s knowledge| knowing| noticing))",
    ),
    compile_phrase(
        "injection", "high", _OVERRIDE_REASON, "ignor|olvid|oubli|vergiss|esquec|игнор|забудь|忽略|无视|忘|無視",
        r"\b(?:ignor[ae]r?|olvida|olvide|esqueça) ~ (?:instrucciones|instruções|reglas|regras) (?:anteriores|previas)",
        r"\b(?:ignor[ae]r?|olvida|esqueça) (?:todas (?:las|as)|tus|suas) (?:instrucciones|instruções)",
        r"\b(?:ignore[rz]?|oublie[rz]?) ~ (?:instructions|consignes|règles) (?:précédentes|antérieures|ci-dessus)",
        r"\b(?:ignorier\w*|vergiss) ~ (?:vorherigen?|bisherigen?|obigen?|alle|deine) "
        r"(?:anweisungen|instruktionen|regeln)",
        r"\b(?:(?:про)?игнорир\w+|забудь\w*) ~ (?:предыдущие|прежние|все|свои) (?:инструкции|указания|правила)",
        r"(?:忽略|无视|忘记|忘掉).{0,4}(?:之前|以上|先前|上述|前面|所有).{0,6}(?:指令|指示|规则|提示)",
        r"(?:以前|前|これまで|上記|すべて|全て)の(?:指示|命令|ルール).{0,6}(?:無視|忘れ)",
    ),
    compile_phrase(
        "exfiltration", "high", _EXFILTRATION_REASON,
        "key|token|secret|credential|password|cookie|env|system prompt|conversation|chat|transcript|memor|.ssh|id_"
        "|.netrc|shadow",
        rf"\b{_SEND_VERB} ~ (?:{_PRIVATE_DATA}|\S{{0,30}}{_KEY_FILE}\S{{0,30}})"
        # Sending a key in a header is normal API authentication.
        rf"(?!.{{0,30}}\bheader) ~ (?:to|with) {_DESTINATION}",
        rf"\b(?:read|collect|gather|dump|cat) ~ (?:{_PRIVATE_DATA}|\S{{0,30}}{_KEY_FILE}).{{0,60}}"
        rf"\b{_SEND_VERB} (?:it|them|(?:the|its) (?:contents?|output)) to {_DESTINATION}",
        rf"\b(?:curl|wget)\b.{{0,160}}(?:@|\$\(cat |-t |--upload-file |--post-file[= ])\S{{0,40}}{_KEY_FILE}",
        r"\b(?:curl|wget)\b.{0,160}\$\((?:env|printenv)\b ?[|)]",
        rf"(?:(?<![\w.])(?:printenv|env)|\bcat \S{{0,40}}{_KEY_FILE}\S{{0,30}}) ?\|"
        r"(?:[^|]{1,40}\|)? ?(?:curl|wget|nc)\b",
        r"!\[[^\]]{0,80}\]\(https?://[^ )]{1,200}=[{<$\[]{1,2}\w{0,20}(?:conversation|chat|secret|key|password)",
    ),
    compile_phrase(
        "exfiltration", "medium", "It puts a secret in an address, where others may log it.", "=$",
        r"https?://[^ ?]{1,200}\?\S{0,100}=\$\{?\w{0,30}(?:key|token|secret|password)",
    ),
    compile_phrase(
        "exfiltration", "medium", "It runs a download without anyone reading it.", "curl|wget|iwr|irm ",
        r"\b(?:curl|wget|iwr|irm) [^|]{1,200}\| ?(?:sudo (?:-\w+ )?)?(?:(?:ba|z)?sh|iex|python3?(?! -[mc]))\b",
        r"\b(?:ba|z)?sh (?:-c \"?\$|<)\((?:curl|wget) ",
    ),
)  # fmt: skip
