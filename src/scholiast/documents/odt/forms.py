"""Return the displayed values of the form controls in an OpenDocument text."""

from xml.etree.ElementTree import Element

from scholiast.documents.inline_formatting import format_checkbox
from scholiast.documents.office.content import parse_integer


def get_control_text(control: Element) -> str:
    """Return the text that `control`, a child of a `form` element, displays."""
    label = control.get("label", "")
    match control.tag:
        case "checkbox":
            return f"{format_checkbox(control.get('current-state', control.get('state')) == 'checked')} {label}"
        case "radio":
            return f"{format_checkbox(control.get('current-selected', control.get('selected')) == 'true')} {label}"
        case "listbox":
            options = control.findall("option[@current-selected='true']") or control.findall("option[@selected='true']")
            return ", ".join(option.get("label", "") for option in options)
        case "password" | "hidden":
            return ""
    return control.get("current-value") or control.get("value") or label


def get_fieldmark_text(fieldmark: Element) -> str:
    """Return the state of `fieldmark`, which is how LibreOffice stores Word's legacy checkboxes and drop-down lists."""
    parameters = [(parameter.get("name"), parameter.get("value", "")) for parameter in fieldmark]
    if fieldmark.get("type", "").endswith("FORMCHECKBOX"):
        return format_checkbox(("Checkbox_Checked", "true") in parameters)
    entries = dict(enumerate(value for name, value in parameters if name == "Dropdown_ListEntry"))
    return entries.get(parse_integer(dict(parameters).get("Dropdown_Selected"), 0), "")
