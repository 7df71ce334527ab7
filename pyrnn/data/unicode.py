"""Gives text that looks the same one spelling, by Unicode's own properties."""

import unicodedata

import regex

# Scripts that put no spaces between words: Chinese, Japanese, and Thai with its neighbours.
UNSPACED = r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Line_Break=Complex_Context}--\p{scx=Latin}]"

_VIRAMA = r"\p{Canonical_Combining_Class=Virama}"
_CURSIVE = r"[\p{Joining_Type=Dual_Joining}\p{Joining_Type=Right_Joining}\p{Joining_Type=Left_Joining}]"
_EMOJI = r"\p{Extended_Pictographic}"
_JOINER = r"\p{Join_Control}"
# A joiner changes how a word looks in Indic and Arabic scripts, and binds emoji into one. Elsewhere it is litter.
_JOINER_IN_WORD = (
    rf"(?<={_VIRAMA}){_JOINER}|{_JOINER}(?={_VIRAMA})|(?<={_CURSIVE}\p{{M}}*){_JOINER}(?={_CURSIVE})"
    rf"|(?<={_EMOJI}[\p{{M}}\p{{Emoji_Modifier}}]*){_JOINER}(?={_EMOJI})"
)
_INVISIBLE = regex.compile(
    rf"[\p{{Format}}&&\p{{Default_Ignorable_Code_Point}}--\p{{Grapheme_Extend}}--{_JOINER}]"
    rf"|(?={_JOINER})(?!{_JOINER_IN_WORD}).",
    regex.VERSION1,
)
_CARRIAGE_RETURN = regex.compile(r"\r(?![^\r\n])")


def clean(text: str) -> str:
    """The text in composed form (NFC), without invisible characters such as a BOM, and with LF for CRLF."""
    if not text.isascii():
        visible = text if text.isprintable() else _INVISIBLE.sub("", text)
        text = unicodedata.normalize("NFC", visible)
    return _CARRIAGE_RETURN.sub("", text) if "\r" in text else text


def clean_token(token: str) -> str:
    """Also drops the end of the line that the token was read from. A token never becomes empty."""
    return clean(token).rstrip("\n") or token
