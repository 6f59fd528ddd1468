"""Renders a transition tree as a PNG.

The root is at the top, with a vertical edge to each successor, so that a phone screen only has to
fit two columns of words. Lengths are in points, each about one logical pixel of a phone.
"""

import io
import unicodedata
from collections.abc import Iterable, Sequence
from importlib.resources import files
from itertools import cycle
from math import cos, pi, sin, sqrt
from typing import NamedTuple

import regex
from PIL import Image, ImageDraw, ImageFont

from bot.services.queries.transition_tree import TransitionNode, TransitionTree
from bot.text.cleaning import MARKUP_PATTERN
from bot.text.tokenizer import normalize_token

type Point = tuple[float, float]
Font = ImageFont.FreeTypeFont

_PIXELS_PER_POINT = 3
_OVERSAMPLING = 2
"""Pillow does not antialias shapes, so the image is enlarged by this factor and downsampled."""
_SCALE = _PIXELS_PER_POINT * _OVERSAMPLING

_IMAGE_WIDTH = 390
_MARGIN = 12
_ROW_HEIGHT = 33
_SUBTREE_GAP = 9
"""The vertical gap between two subtrees of the root."""
_BOX_HEIGHT = 27
_BOX_RADIUS = 8
_PADDING = 7
_GAP = 2
_BADGE_DIAMETER = 21
_END_MARKER_SIZE = 10
"""The side length of the square that marks the end of a sentence."""
_MAX_ROOT_WIDTH = _IMAGE_WIDTH - 2 * _MARGIN
_MIN_ROOT_WIDTH = 52
"""The root's box must cover the start of every vertical edge."""
_FIRST_EDGE_X = _MARGIN + 9
_EDGE_SPACING = 7
"""The horizontal distance between the vertical edges from the root."""
_FIRST_COLUMN_X = 104
_CURVE_WIDTH = 24
"""The width of the curved section in which a node's edges diverge."""
_ARROW_LENGTH = 46
"""The length of an edge's final straight section, below its percentage label."""
_TOTAL_COLUMN_WIDTH = _IMAGE_WIDTH - _MARGIN - _FIRST_COLUMN_X - _CURVE_WIDTH - _ARROW_LENGTH
_MIN_COLUMN_WIDTH = 46
"""Fits a legend number or the end-of-sentence marker."""
_CORNER_RADIUS = 12
_ARROWHEAD_LENGTH = 8
_LABEL_OFFSET = 11
_MIN_THICKNESS, _MAX_THICKNESS = 1.2, 4.2
_CURVE_STEPS = 24

# The background is opaque, so the image is identical in light and dark themes.
_BACKGROUND_COLOR = "#1e2029"
_ROOT_COLOR = "#ffffff"
_SECONDARY_COLOR = "#a9aebe"
_BRANCH_COLORS = ("#8fc2ff", "#ffc978", "#86e0b4", "#f7a8d4", "#c9b3ff")

_FONT_FILE = files("fontpkg_noto_sans") / "files" / "NotoSans[wdth,wght].ttf"
_LABEL_SIZE = 14
_FONT_WEIGHT = 600
_WORD_STYLES = ((17, 100), (17, 88), (16, 80), (15, 72), (14, 65))
"""Pairs of font size and width percentage. A word uses the first style in which it fits."""
_BASELINE_OFFSET = 0.34
"""The offset from the vertical center to the baseline, as a fraction of the font size."""
_GLYPH_TEST_SIZE = 16
_NONCHARACTER = "\uffff"
_SIMPLE_TEXT_PATTERN = regex.compile(
    r"[[\p{Latin}\p{Greek}\p{Cyrillic}\p{Common}]--[\p{Mark}\p{Other}]]+", regex.V1
)
"""Matches left-to-right text that requires no shaping."""


class RenderedTree(NamedTuple):
    """A rendered tree and its legend."""

    png: bytes
    legend_words: list[str]
    """The words that are truncated or unrenderable. The image numbers them from 1."""


def draw_tree(tree: TransitionTree) -> RenderedTree:
    """Render `tree` as a PNG with a legend."""
    renderer = _TreeRenderer(tree)
    renderer.draw_tree()
    return RenderedTree(renderer.canvas.encode_png(), renderer.legend_words)


class _Canvas:
    """A drawing surface in points. Text and boxes are anchored at their left center."""

    def __init__(self, height: int) -> None:
        self._image = Image.new("RGB", (_IMAGE_WIDTH * _SCALE, height * _SCALE), _BACKGROUND_COLOR)
        self._image_draw = ImageDraw.Draw(self._image)

    def draw_box(
        self, position: Point, width: float, height: float, radius: float, color: str
    ) -> None:
        x, y = position
        corners = _scale_points([(x, y - height / 2), (x + width, y + height / 2)])
        self._image_draw.rounded_rectangle(corners, radius * _SCALE, color)

    def draw_text(self, position: Point, text: str, font: Font, color: str) -> None:
        x, y = position
        baseline = y * _SCALE + font.size * _BASELINE_OFFSET
        self._image_draw.text((x * _SCALE, baseline), text, color, font, anchor="ls")

    def draw_line(self, path: Sequence[Point], thickness: float, color: str) -> None:
        self._image_draw.line(_scale_points(path), color, round(thickness * _SCALE), joint="curve")

    def draw_arrow(self, path: Sequence[Point], tip: Point, thickness: float, color: str) -> None:
        """Draw a line along `path`, ending in a right-pointing arrowhead at `tip`."""
        base_x, y = tip[0] - _ARROWHEAD_LENGTH, tip[1]
        half_height = (_ARROWHEAD_LENGTH + thickness) / 2
        self.draw_line([*path, (base_x, y)], thickness, color)
        self._image_draw.polygon(
            _scale_points([tip, (base_x, y - half_height), (base_x, y + half_height)]), color
        )

    def encode_png(self) -> bytes:
        image = self._image.reduce(_OVERSAMPLING)
        image.save(file := io.BytesIO(), "PNG")
        return file.getvalue()


class _TreeRenderer:
    """Lays out and draws one tree. Each instance loads its fonts, which are not thread-safe."""

    def __init__(self, tree: TransitionTree) -> None:
        self._tree = tree
        self._renderable_words = _find_renderable_words(tree)
        self._word_fonts = [_load_font(size, width) for size, width in _WORD_STYLES]
        self._label_font = _load_font(_LABEL_SIZE)
        self._root_y = _MARGIN + _BOX_HEIGHT / 2
        self._first_width, self._second_width, self._second_column_x = self._compute_columns()
        height = sum(map(_get_subtree_height, tree.children)) + _ROW_HEIGHT * bool(
            tree.omitted_count
        )
        self.canvas = _Canvas(2 * _MARGIN + _BOX_HEIGHT + _SUBTREE_GAP + height)
        self.legend_words: list[str] = []
        if not self._select_font(tree.word, _MAX_ROOT_WIDTH):
            self.legend_words.append(tree.word)  # The root is drawn last but numbered first.

    def draw_tree(self) -> None:
        tree = self._tree
        # The top branch uses the rightmost vertical edge, so that no edges cross.
        edge_x = _FIRST_EDGE_X + _EDGE_SPACING * (len(tree.children) + bool(tree.omitted_count) - 1)
        top = _MARGIN + _BOX_HEIGHT + _SUBTREE_GAP
        for branch, color in zip(tree.children, cycle(_BRANCH_COLORS)):
            center_y = top + (_get_subtree_height(branch) + _SUBTREE_GAP) / 2
            self._draw_branch(branch, edge_x, center_y, color if branch.word else _SECONDARY_COLOR)
            edge_x -= _EDGE_SPACING
            top += _get_subtree_height(branch)
        if tree.omitted_count:
            self._draw_omitted_successors(edge_x, top + _ROW_HEIGHT / 2)
        position = (_MARGIN, self._root_y)
        self._draw_node(tree.word, position, _MAX_ROOT_WIDTH, _ROOT_COLOR, _MIN_ROOT_WIDTH)

    def _compute_columns(self) -> tuple[float, float, float]:
        """Return the widths of both columns, and the x coordinate of the second."""
        branches = self._tree.children
        first_width = self._measure_column(branches)
        second_width = self._measure_column(node for branch in branches for node in branch.children)
        first_width = min(
            first_width, max(_TOTAL_COLUMN_WIDTH - second_width, _TOTAL_COLUMN_WIDTH / 2)
        )
        second_width = min(second_width, _TOTAL_COLUMN_WIDTH - first_width)
        return first_width, second_width, _IMAGE_WIDTH - _MARGIN - second_width

    def _draw_branch(
        self, branch: TransitionNode, edge_x: float, center_y: float, color: str
    ) -> None:
        """Draw `branch` and its children, with the vertical edge at `edge_x`."""
        path = _build_corner_path((edge_x, self._root_y), center_y)
        self._draw_edge(path, (_FIRST_COLUMN_X, center_y), branch.probability, color)
        right = self._draw_node(branch.word, (_FIRST_COLUMN_X, center_y), self._first_width, color)
        curve_x = _FIRST_COLUMN_X + self._first_width
        y = center_y - (len(branch.children) - 1) * _ROW_HEIGHT / 2
        for child in branch.children:
            tip = (self._second_column_x, y)
            path = [
                (right, center_y),
                *_build_curve_path((curve_x, center_y), (tip[0] - _ARROW_LENGTH, y)),
            ]
            self._draw_edge(path, tip, child.probability, color)
            self._draw_node(child.word, tip, self._second_width, color)
            y += _ROW_HEIGHT

    def _draw_omitted_successors(self, edge_x: float, center_y: float) -> None:
        """Draw one edge, at `edge_x`, that summarizes the omitted successors."""
        omitted_count = self._tree.omitted_count
        probability = 1 - sum(branch.probability for branch in self._tree.children)
        end = _FIRST_COLUMN_X - _ARROW_LENGTH
        path = [*_build_corner_path((edge_x, self._root_y), center_y), (end - _PADDING, center_y)]
        self.canvas.draw_line(path, _MIN_THICKNESS, _SECONDARY_COLOR)
        text = (
            f"{format_percent(probability)} to {omitted_count:,} other{'s' * (omitted_count != 1)}"
        )
        self.canvas.draw_text((end, center_y), text, self._label_font, _SECONDARY_COLOR)

    def _draw_edge(self, path: Sequence[Point], tip: Point, probability: float, color: str) -> None:
        thickness = _MIN_THICKNESS + (_MAX_THICKNESS - _MIN_THICKNESS) * sqrt(probability)
        self.canvas.draw_arrow(path, tip, thickness, color)
        label = format_percent(probability)
        left = tip[0] - _ARROWHEAD_LENGTH - _GAP - _measure_text(label, self._label_font)
        self.canvas.draw_text((left, tip[1] - _LABEL_OFFSET), label, self._label_font, color)

    def _draw_node(
        self, word: str | None, position: Point, max_width: float, color: str, min_width: float = 0
    ) -> float:
        """Draw `word` in a box, or the end marker if it is None. Return the right x coordinate.

        Every occurrence of the root word has the root's color, which indicates a cycle.
        """
        x, y = position
        if word is None:
            self.canvas.draw_box(
                (x + _GAP, y), _END_MARKER_SIZE, _END_MARKER_SIZE, 0, _SECONDARY_COLOR
            )
            self.canvas.draw_text(
                (x + _END_MARKER_SIZE + _PADDING, y), "end", self._label_font, _SECONDARY_COLOR
            )
            return x
        text, font, badge_width = "", self._word_fonts[-2], _BADGE_DIAMETER
        if fitting_font := self._select_font(word, max_width):
            text, font, badge_width = _normalize_word(word), fitting_font, 0
        elif word in self._renderable_words:
            text = _truncate_word(word, font, max_width - 2 * _PADDING - _BADGE_DIAMETER)
        content_width = badge_width + _measure_text(text, font)
        width = max(content_width + 2 * _PADDING, min_width)
        left = x + (width - content_width) / 2
        fill = _ROOT_COLOR if normalize_token(word) == normalize_token(self._tree.word) else color
        self.canvas.draw_box(position, width, _BOX_HEIGHT, _BOX_RADIUS, fill)
        self.canvas.draw_text((left + badge_width, y), text, font, _BACKGROUND_COLOR)
        if badge_width:
            self._draw_badge(word, (left - _GAP if text else left, y))
        return x + width

    def _draw_badge(self, word: str, position: Point) -> None:
        """Draw the legend number of `word` on a disc, which distinguishes it from a word."""
        if word not in self.legend_words:
            self.legend_words.append(word)
        number = str(self.legend_words.index(word) + 1)
        left = position[0] + (_BADGE_DIAMETER - _measure_text(number, self._label_font)) / 2
        self.canvas.draw_box(
            position, _BADGE_DIAMETER, _BADGE_DIAMETER, _BADGE_DIAMETER / 2, _BACKGROUND_COLOR
        )
        self.canvas.draw_text((left, position[1]), number, self._label_font, _ROOT_COLOR)

    def _measure_column(self, branches: Iterable[TransitionNode]) -> float:
        """Return the column width that fits each word of `branches` in the largest font."""
        font = self._word_fonts[0]
        words = [
            node.word for node in branches if node.word and node.word in self._renderable_words
        ]
        lengths = [_measure_text(_normalize_word(word), font) + 2 * _PADDING for word in words]
        return max([_MIN_COLUMN_WIDTH, *lengths])

    def _select_font(self, word: str, max_width: float) -> Font | None:
        """Return the widest font in which `word` is renderable within `max_width`, or None."""
        if word in self._renderable_words:
            for font in self._word_fonts:
                if _measure_text(_normalize_word(word), font) + 2 * _PADDING <= max_width:
                    return font
        return None


def format_percent(probability: float) -> str:
    """Return `probability` as a short percentage that is never rounded to 0% or 100%."""
    if probability < 0.001:
        return "<0.1%"
    if 0.99 < probability < 1:
        return ">99%"
    decimals = 1 if probability < 0.1 else 0
    return f"{round(probability * 100, decimals):g}%"


def _get_subtree_height(branch: TransitionNode) -> int:
    return _SUBTREE_GAP + _ROW_HEIGHT * max(len(branch.children), 1)


def _build_corner_path(start: Point, bottom: float) -> list[Point]:
    """Return a path from `start` down to `bottom`, with a rounded turn to the right."""
    x = start[0]
    angles = [pi / 2 * step / _CURVE_STEPS for step in range(_CURVE_STEPS + 1)]
    arc = [
        (x + _CORNER_RADIUS * (1 - cos(angle)), bottom - _CORNER_RADIUS * (1 - sin(angle)))
        for angle in angles
    ]
    return [start, *arc]


def _build_curve_path(start: Point, end: Point) -> list[Point]:
    """Return an S-curve from `start` to `end` that is horizontal at both ends."""
    width, height = end[0] - start[0], end[1] - start[1]
    fractions = [step / _CURVE_STEPS for step in range(_CURVE_STEPS + 1)]
    return [
        (start[0] + width * fraction, start[1] + height * (1 - cos(pi * fraction)) / 2)
        for fraction in fractions
    ]


def _scale_points(points: Sequence[Point]) -> list[Point]:
    return [(round(x * _SCALE), round(y * _SCALE)) for x, y in points]


def _load_font(size: int, width: int = 100) -> Font:
    """Load the font with the basic layout engine, which needs no system library."""
    font = Font(str(_FONT_FILE), size * _SCALE, layout_engine=ImageFont.Layout.BASIC)
    font.set_variation_by_axes([_FONT_WEIGHT, width])
    return font


def _measure_text(text: str, font: Font) -> float:
    return font.getlength(text) / _SCALE


def _truncate_word(word: str, font: Font, max_width: float) -> str:
    """Return the longest prefix of `word` that fits in `max_width`, with an ellipsis."""
    text = _normalize_word(word)
    while text and _measure_text(f"{text}…", font) > max_width:
        text = text[:-1]
    return f"{text}…"


def _normalize_word(word: str) -> str:
    """Return `word` in NFC, because the basic layout engine cannot position combining marks."""
    return unicodedata.normalize("NFC", word)


def _find_renderable_words(tree: TransitionTree) -> set[str]:
    """Return the words of `tree` that would render as they do in Discord."""
    branches = [*tree.children, *(node for branch in tree.children for node in branch.children)]
    words = {tree.word, *(node.word for node in branches if node.word)}
    font = Font(str(_FONT_FILE), _GLYPH_TEST_SIZE, layout_engine=ImageFont.Layout.BASIC)
    # A font renders the same fallback glyph for every unsupported character.
    fallback_glyph = bytes(font.getmask(_NONCHARACTER))
    renderable_words = set()
    for word in words:
        text = _normalize_word(word)
        is_simple = _SIMPLE_TEXT_PATTERN.fullmatch(text) and not regex.search(MARKUP_PATTERN, text)
        if is_simple and all(
            character.isascii() or bytes(font.getmask(character)) != fallback_glyph
            for character in text
        ):
            renderable_words.add(word)
    return renderable_words
