"""Formats query results as text, for both Discord and the terminal."""

from bot.services.queries.statistics import Explanation, ModelStatistics, Successor

SMALL_MODEL_NOTICE = "Still learning: there is too little here for anything new."
_BAR_WIDTH = 10


def format_message_count(count: int) -> str:
    """Return `count` with the singular or plural noun, as in "1,200 messages"."""
    return f"{count:,} message{'s' * (count != 1)}"


def format_successors(successors: list[Successor], total_count: int) -> str:
    """Return a bar chart of `successors`, and the number of the `total_count` that it omits."""
    lines = [
        f"{_format_bar(row.probability)} {_format_percent(row.probability)} ({row.frequency:,}) "
        + (row.word or "[end of sentence]")
        for row in successors
    ]
    if omitted_count := total_count - len(successors):
        lines.append(f"and {omitted_count:,} more")
    return "\n".join(lines)


def format_explanation(explanation: Explanation) -> str:
    """Return the overall probabilities in `explanation`, followed by one line per transition."""
    probability = explanation.probability
    odds = f" (1 in {_format_number(1 / probability)})" if probability else ""
    summary = (
        f"Average {_format_percent(explanation.average_probability)}. "
        f"Whole sentence {_format_percent(probability)}{odds}."
    )
    lines = [
        f"{_format_percent(step.probability)} {step.word} → {step.next_word}"
        for step in explanation.steps
    ]
    return "\n".join([summary, *lines])


def format_statistics(statistics: ModelStatistics) -> str:
    """Return the counts in `statistics`, followed by any top words."""
    counts = (
        f"{format_message_count(statistics.message_count)}, "
        f"{statistics.sentence_count:,} sentence{'s' * (statistics.sentence_count != 1)}, "
        f"{statistics.vocabulary_size:,} different words, "
        f"{statistics.transition_count:,} transitions"
    )
    top_words = ", ".join(f"{word} ({frequency:,})" for word, frequency in statistics.top_words)
    return f"{counts}\nTop words: {top_words}" if top_words else counts


def _format_bar(fraction: float) -> str:
    filled_width = max(round(fraction * _BAR_WIDTH), 1)
    return "█" * filled_width + "░" * (_BAR_WIDTH - filled_width)


def _format_percent(fraction: float) -> str:
    return f"{fraction * 100:.3g}%"


def _format_number(number: float) -> str:
    return f"{number:,.0f}" if 100 <= number < 1e12 else f"{number:.3g}"
