"""Any text, so that pdflatex prints it with no package."""

import re
import unicodedata

_SIGNS = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "[": "{[}", "]": "{]}"}
_SIGNS |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "*": "{*}", '"': "''"}
_SIGNS |= {character: f"\\{character}" for character in "&%$#_{}"}
_SIGNS |= {"−": "$-$", "±": r"$\pm$", "×": r"$\times$", "²": "$^2$", "³": "$^3$", "→": r"$\rightarrow$"}
_SIGNS |= {"≤": r"$\leq$", "≥": r"$\geq$", "≈": r"$\approx$", "°": r"$^\circ$", "…": r"\dots{}", "†": r"\dag{}"}
_SIGNS |= {"\u2013": "--", "\u2014": "---", "\u2018": "`", "\u2019": "'", "\u201c": "``", "\u201d": "''"}
_SIGNS |= {"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}", "æ": r"\ae{}", "µ": r"$\mu$"}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_SMALL_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau"
_SMALL_GREEK += " upsilon phi chi psi omega"
_CAPITAL_GREEK = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_SIGNS |= {
    unicodedata.lookup(
        f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name.upper().replace('LAMB', 'LAM')}"
    ): f"$\\{name}$"
    for name in f"{_SMALL_GREEK} {_CAPITAL_GREEK}".split()
}
_LONGEST_WORD = 14


def latex_text(text: str) -> str:
    """A letter that its fonts lack is written as its code, such as U+559C. A long word may break anywhere."""
    words = re.sub(r"(?<!\S)'", "`", unicodedata.normalize("NFC", text)).split()
    return " ".join((r"\allowbreak{}" if len(word) > _LONGEST_WORD else "").join(map(_letter, word)) for word in words)


def _letter(letter: str) -> str:
    if letter in _SIGNS:
        return _SIGNS[letter]
    if re.fullmatch("[!-~]", letter):
        return letter
    base, *accents = list(unicodedata.normalize("NFD", letter))
    if base.isascii() and base.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{base}}}"
    return rf"\allowbreak{{}}(U+{ord(letter):04X})"
