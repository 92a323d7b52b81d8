"""Splits a bash command into its simple commands, if it has no syntax that could hide another."""

import re

_VARIABLE = r"\$\w+|\$\{\w+\}"
# Any other syntax, such as a substitution, a comment or a redirection to a file, could hide a second command.
_SHELL_TOKEN = re.compile(
    rf"""(?P<redirection>\d?>&\d(?=[\s;&|]|\Z)|[\d&]?>[ ]?/dev/null(?=[\s;&|]|\Z))
    |(?P<separator>[;&|\n])
    |(?P<space>[ \t]+|\\\n)
    |'(?P<quoted>[^']*)'
    |"(?P<double_quoted>(?:[^"\\$`]|\\.|{_VARIABLE})*)"
    |(?P<text>[^\s;&|<>()'"\\$`\#]|(?<=\w)\#|\\.|{_VARIABLE})""",
    re.VERBOSE,
)


def split_simple_commands(command: str) -> list[str]:
    """Return the simple commands of `command` without quotes, or [] if it uses syntax that `_SHELL_TOKEN` omits."""
    simple_commands: list[list[str]] = [[]]
    offset = 0
    while offset < len(command):
        token = _SHELL_TOKEN.match(command, offset)
        if token is None or token.lastgroup is None:
            return []
        offset = token.end()
        if token.lastgroup == "separator":
            simple_commands.append([])
        elif token.lastgroup == "space":
            if token[0] != "\\\n":  # a line continuation joins its neighbours
                simple_commands[-1].append(" ")
        elif token.lastgroup != "redirection":
            simple_commands[-1].append(token[token.lastgroup])
    return list(filter(None, ("".join(parts).strip() for parts in simple_commands)))
