"""Fonts for the characters that the current one lacks, such as Chinese."""

import contextlib
import functools
import os
import warnings
from collections.abc import Iterator

from matplotlib import font_manager, rcParams

#: Tried before the other installed fonts, some of which have Japanese forms of the characters, or ugly ones.
_PREFERRED = (
    "Noto Sans CJK SC",
    "Noto Sans SC",
    "Source Han Sans SC",
    "Microsoft YaHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "WenQuanYi Micro Hei",
    "SimHei",
    "Noto Sans CJK JP",
)
#: Matplotlib's font of placeholders, which claims every character.
_PLACEHOLDERS = "Last Resort High-Efficiency"


def _lacking(path: str, codes: frozenset[int]) -> frozenset[int]:
    try:
        font = font_manager.get_font(path)
    except (OSError, RuntimeError):  # Removed since Matplotlib listed it.
        return codes
    return frozenset(code for code in codes if not font.get_char_index(code))


def _file(family: str) -> str:
    return font_manager.findfont(font_manager.FontProperties(family=[family]))


@functools.cache
def _add_new_fonts() -> None:
    """Matplotlib lists the fonts once and for all, so it misses one that was installed on our advice."""
    known = {os.path.realpath(font.fname) for font in font_manager.fontManager.ttflist}
    for path in font_manager.findSystemFonts():
        if os.path.realpath(path) not in known:
            with contextlib.suppress(OSError, RuntimeError, ValueError):
                font_manager.fontManager.addfont(path)


def _installed() -> Iterator[font_manager.FontEntry]:
    """The upright fonts, best first."""
    _add_new_fonts()
    rank = {name: i for i, name in enumerate(_PREFERRED)}
    fonts = (font for font in font_manager.fontManager.ttflist if font.style == "normal")
    for font in sorted(fonts, key=lambda font: (rank.get(font.name, len(rank)), font.name)):
        if not font.name.replace(" ", "").lstrip(".").startswith("LastResort"):
            yield font


def families_for(text: str) -> list[str]:
    """The current font families, then any more that `text` needs. Warns once if some of it has no font."""
    families = list(rcParams["font.family"])
    codes = frozenset(ord(character) for character in set(text) if not character.isascii())
    for family in families if codes else ():
        codes = _lacking(_file(family), codes)
    for font in _installed() if codes else ():
        if font.name not in families and (rest := _lacking(font.fname, codes)) != codes:
            families.append(font.name)
            if not (codes := rest):
                break
    if not codes:
        return families
    # Issued from this line, so that Python shows it once however many plots follow.
    warnings.warn(
        "No installed font has all the characters in this plot, so some are drawn as boxes. For Chinese, "
        "Japanese or Korean, install Noto Sans CJK (Debian and Ubuntu: apt install fonts-noto-cjk) and "
        "restart Python.",
        stacklevel=1,
    )
    # Matplotlib would repeat it for each character, unless the placeholders are asked for by name.
    if _PLACEHOLDERS in font_manager.get_font_names():
        return [*families, _PLACEHOLDERS]
    warnings.filterwarnings("ignore", rf"Glyph ({'|'.join(map(str, sorted(codes)))}) .*missing from")
    return families
