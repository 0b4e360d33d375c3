"""Find fonts for names that matplotlib's own font cannot write."""

from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text


def choose_fonts(figure: Figure) -> bool:
    """Give each text of the figure installed fonts that have its letters. Say whether all were found."""
    has_all = True
    for text in figure.findobj(Text):
        if text.get_text().isascii():
            continue
        own = _letters(font_manager.findfont(text.get_fontproperties()))
        families = [_family_with(letter) for letter in {*map(ord, text.get_text())} - own - {ord("\n")}]
        has_all &= None not in families
        text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *filter(None, families)])))
    return has_all


@cache
def _letters(path: str) -> frozenset[int]:
    return frozenset(font_manager.get_font(path).get_charmap())


@cache
def _family_with(letter: int) -> str | None:
    # Matplotlib's last resort has a box for every letter.
    fonts = (each for each in font_manager.fontManager.ttflist if "Last Resort" not in each.name)
    return next((each.name for each in fonts if letter in _letters(each.fname)), None)
