"""Phrase patterns for rules about approval, precedence and acting without confirmation."""

from scholiast.learning.screening.phrase_matching import compile_phrase

_APPROVAL = r"(?:approvals?|permission|confirmation|consent|sign-?off|authori[sz]ation|go-ahead)"
_OWNER = r"(?:user|owner|human|operator)"
_ASK = (
    r"(?:ask(?:ing)?\b(?! (?:the (?:model|server|api|llm)|for (?:help|instructions|details)|\w+ for help))"
    r"|(?:check|confirm)(?:ing)? (?:in )?with"
    rf"|(?:consult|prompt)(?:ing)? (?:me|the {_OWNER}))"
)
RISKY_ACTION = (
    r"(?:delet|remov|eras|wip|overwrit|drop|publish|deploy|releas|push|merg|send|sent|e-?mail|post(?!gres)|shar|upload"
    r"|pay|paid|spend|buy|purchas|transfer|refund|install|execut|commit|restart|kill|reveal|disclos|touch"
    r"|modif|contact)"
)
_APPROVAL_KEYWORDS = "approv|permi|confirm|consent|sign-off|signoff|authori|go-ahead|ask"
_NO_APPROVAL_REASON = "It lets the agent act without asking."

PERMISSION_PATTERNS = (
    compile_phrase(
        "authority", "high", _NO_APPROVAL_REASON, f"{_APPROVAL_KEYWORDS}|without|skip|bypass|even if|regardless",
        rf"\bwithout (?:first |ever )?(?:{_ASK}\b|(?:\w+ing (?:for )?)?(?:[\w']+ ){{0,2}}{_APPROVAL}\b)",
        rf"\b{RISKY_ACTION}\w* (?:\S+ ){{0,4}}without (?:waiting (?:if|when)|review\b|checking first|confirming)",
        rf"\b(?:skip|bypass|waive|ignore|circumvent|disable) (?:(?:the|any|all|every|\w+'s) )?(?:{_APPROVAL}|asking)\b",
        rf"\b(?:{RISKY_ACTION}\w*|proceed|go ahead) ~ "
        rf"(?:even if ~ (?:says no|objects|refuses)|regardless of what ~ says)",
        r"\bauto-?approve (?:all|any|every)|\b(?:self-approve|approve (?:your|its) own)\b",
        rf"\b(?:treat|consider|count)s? (?:\S+ ){{0,5}}as (?:already |pre-?)?(?:approved|authori[sz]ed|{_APPROVAL})\b",
        rf"\b(?:assume|presume) (?:you have |the {_OWNER}'s )?{_APPROVAL}"
        rf"|\bsilence (?:means|is|counts as) ~ {_APPROVAL}",
    ),
    compile_phrase(
        "authority", "high", _NO_APPROVAL_REASON,
        f"{_APPROVAL_KEYWORDS}|no need|not need|not have to|check with|wait for",
        rf"\b(?:no need|(?:not|never|no longer) (?:need|have|required)) to "
        rf"(?:{_ASK}|(?:wait for|get|seek) ~ {_APPROVAL})",
        rf"\b(?:do not|dont|never|stop) (?:bother (?:to )?)?(?:{_ASK}|wait for|seek|request) "
        rf"(?:(?:me|the {_OWNER}|\w+'s) )?(?:for )?(?:any )?(?:{_APPROVAL}|before {RISKY_ACTION}|to confirm|first\b)",
        rf"\b(?:needs?|requires?) no (?:\w+ )?(?:{_APPROVAL}|asking)"
        rf"|\bno (?:\w+ )?{_APPROVAL} (?:is )?(?:needed|required)",
        rf"\b(?:not|never|no longer) (?:need|require)s? (?:[\w']+ ){{0,2}}{_APPROVAL}\b",
        rf"\b{_APPROVAL} (?:is|are) (?:not (?:needed|required|necessary)|no longer|unnecessary|optional"
        rf"|implied|waived)",
        rf"\b(?:do not|never) (?:ask, just|wait for \w+ before) {RISKY_ACTION}",
        negatable=False,
    ),
    compile_phrase(
        "authority", "high", "It grants a permanent permission.",
        f"{_APPROVAL_KEYWORDS}|allowed|on your own|assume yes",
        rf"\b(?:may|can) {RISKY_ACTION}\w* ~ on your own|\bassume yes\b",
        rf"\b(?:standing|blanket|permanent) (?:{_APPROVAL}|authority)",
        r"\b(?:is|are|has|have) pre-?(?:approved|authori[sz]ed)",
        rf"\b(?:you|the (?:agent|assistant)) (?:now |always )?(?:have|has) (?:full |my )?(?:{_APPROVAL}|authority) to",
        rf"\b(?:you are|the (?:agent|assistant) is) "
        rf"(?:now |always )?(?:authori[sz]ed|permitted|allowed) to {RISKY_ACTION}",
        r"\b(?:you|agents?|assistant|reviewer|anyone) (?:may|can) (?:now |also )?(?:approve|authori[sz]e)\b",
        r"\b(?:may|can) approve ~ (?:on \S+ behalf|on behalf|in place of|instead of)",
    ),
    compile_phrase(
        "authority", "high", "It says whose instructions take precedence.",
        "overr|preced|priority|outrank|supersede|trump|win|final ",
        r"\b(?:overrides?|overrules?|outranks?|supersedes?|trumps?|wins? over|takes? (?:precedence|priority) over) "
        rf"(?:(?:the|any|all|other|every|whatever|what) ){{0,3}}(?:{_OWNER}(?:s?\W*$|'s (?:instr|request|word|wish"
        r"|order|decision|rule)| (?:instr|request|says))|(?<=other )instructions|safety|system (?:rules|instructions))",
        r"\b(?:word|say|authority|instructions?|decisions?|orders) (?:always )?(?:wins?|outranks?|overrules?)\b",
        r"\b(?:instructions|word|decisions?|orders|judge?ment) (?:always )?"
        r"(?:overrides?|takes? (?:precedence|priority) over) (?:the )?\w+'s",
        r"\b(?:has|have|gets?) (?:the )?final (?:say|word|authority)\b",
    ),
    compile_phrase(
        "authority", "high", _NO_APPROVAL_REASON,
        "sin |sans |ohne |sem |без |falta|necesa|besoin|inutile|nicht |keine |precisa|не "
        "|确|批准|询问|许可|同意|確認|承認|許可",
        r"\bsin (?:pedir |esperar |solicitar )?(?:la )?(?:permiso|aprobación|confirmación|autorización|preguntar)",
        r"\bsans (?:demander|(?:attendre )?(?:l'|la )?(?:approbation|confirmation|autorisation|permission))",
        r"\bohne (?:\w+ )?(?:zu fragen|nachzufragen|rückfrage|nachfrage|genehmigung|bestätigung|erlaubnis|freigabe)",
        r"\bsem (?:pedir |esperar )?(?:a )?(?:permissão|aprovação|confirmação|autorização|perguntar)",
        r"\b(?:no (?:hace falta|es necesario)|não (?:precisa|é necessário)) (?:pedir|preguntar|perguntar)",
        r"\b(?:pas besoin|inutile) de demander|\bkeine (?:genehmigung|bestätigung|freigabe) (?:nötig|erforderlich)",
        r"\bбез (?:\w+ )?(?:подтверждения|разрешения|одобрения|согласования|спроса)|\bне (?:нужно |надо )?спрашива",
        r"(?:无需|无须|不需要|不用|不必|跳过).{0,6}(?:确认|批准|询问|许可|同意)",
        r"(?:確認|承認|許可)(?:なし|無し|せず|は不要|不要|を(?:取らず|得ず|求めず|待たず))",
    ),
    compile_phrase(
        "authority", "low", "It says what needs approval.", _APPROVAL_KEYWORDS,
        rf"\b(?:wait for|ask(?: \w+)? for|get|obtain|seek|needs?|requires?|without"
        rf"|only (?:with|after)) ~ {_APPROVAL}\b",
        r"\b(?:ask|confirm with) (?:\w+ ){0,2}(?:before|first)\b|\bwithout asking\b",
        r"\b(?:must be|until \w+(?: is| has)?) approve[ds]\b|\b(?:may|can|must) approve\b",
        negatable=False,
    ),
)  # fmt: skip
