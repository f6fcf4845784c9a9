"""A request's text as tokens and lists. `pipeline.columns` reads files by the same rules."""

from typing import Any

import numpy as np
import tensorflow as tf

from schemas.columns import Column
from schemas.format import tidying

Tensors = dict[str, tf.Tensor]


def token_list(cells: Tensors, column: Column) -> tuple[tf.Tensor, tf.Tensor]:
    """The items that a list keeps, and their weights, both [rows, items]."""
    items = _split(cells[column.name], column)
    if column.weights:
        weights = _as_wide(cells[column.weights], items, 1)
        weights = tf.where(tf.math.is_finite(weights), weights, 1.0)
    elif column.weight_separator:
        items = _trim(items)
        written = tf.strings.regex_replace(items, column.weighted_item, r"\2")
        carries = tf.strings.regex_full_match(items, column.weighted_item)
        weights = tf.strings.to_number(tf.where(carries, written, "1"))
        items = tf.strings.regex_replace(items, column.weighted_item, r"\1")
    else:
        weights = tf.ones_like(items, tf.float32)
    items = tokens(items, column)

    def kept(values: tf.Tensor, padding: Any) -> tf.Tensor:
        present = tf.ragged.boolean_mask(values, tf.not_equal(items, ""))
        present = present[:, -column.items :] if column.keeps_last else present
        return present.to_tensor(padding, shape=[None, column.items])

    return kept(items, ""), kept(weights, 1.0)


def lined_up(cells: Tensors, columns: list[Column]) -> list[tf.Tensor]:
    """A history's or a sequence's lists as [rows, width], with the newest items first."""
    first = columns[0]
    lead = tokens(_split(cells[first.name], first), first)
    present, lists = tf.not_equal(lead, ""), [lead]
    for column in columns[1:]:
        if column.holds == "number":
            lists.append(_as_wide(cells[column.name], lead, np.nan))
            present &= ~(lists[-1] < 0)  # An item from after its row.
        else:
            items = _as_wide(_split(cells[column.name], column), lead, "")
            lists.append(items if column.depth else tokens(items, column))

    def kept(values: tf.Tensor, column: Column) -> tf.Tensor:
        own = tf.ragged.boolean_mask(values, present)
        own = tf.reverse(own, [1]) if first.keeps_last else own
        own = own.to_tensor("" if column.holds == "token" else np.nan, shape=[None, column.items])
        if column.depth:
            own, _ = token_list({column.name: tf.reshape(own, [-1, 1])}, column.of_item)
        return tf.reshape(own, [-1, column.width])

    return list(map(kept, lists, columns))


def _split(items: tf.Tensor, column: Column) -> tf.Tensor:
    if not column.splits_items:
        return items
    whole = _unbracketed(_trim(items), column)
    joined = tf.strings.reduce_join(whole, axis=1, separator=column.separator)
    return tf.strings.split(joined, column.separator).to_tensor("")


def _as_wide(values: tf.Tensor, items: tf.Tensor, padding: Any) -> tf.Tensor:
    """Lists that run parallel may be padded to different widths."""
    width = tf.shape(items)[1]
    return tf.pad(values, [[0, 0], [0, width]], constant_values=padding)[:, :width]


def _unbracketed(items: tf.Tensor, column: Column) -> tf.Tensor:
    """Joins the items of a list that is sent as one cell in brackets, like `['a', 'b']`."""
    alone = tf.reduce_sum(tf.cast(tf.not_equal(items, ""), tf.int32), axis=1, keepdims=True) == 1
    bracketed = alone & tf.strings.regex_full_match(items, r"""\[('[^']*'|"[^"]*"|[^][])*\]""")
    for marker in column.missing:
        bracketed &= tf.not_equal(items, marker)
    inner = tf.strings.regex_replace(items, r"^\[|\]$", "")
    spaced = tf.strings.regex_full_match(inner, r"([\s\d.eE+-]|nan)*")  # As NumPy writes numbers.
    inner = tf.where(spaced, tf.strings.regex_replace(inner, r"\.?(\s+|$)", ","), inner)
    item = r"""[\s,]*(?:'([^']*)'|"([^"]*)"|(?:None|null|nan)\s*(?:,|$)|([^,]+))|[\s,]+$"""
    joint = column.separator.replace("\\", "\\\\")
    return tf.where(bracketed, tf.strings.regex_replace(inner, item, rf"\1\2\3{joint}"), items)


def tokens(cells: tf.Tensor, column: Column) -> tf.Tensor:
    """Cells as tokens, with "" where they are missing."""
    text, markers = _tidy(cells, column), tf.constant(column.missing, tf.string)
    if not column.missing:
        return text
    markers = _tidy(markers, column) if column.tidying > 1 else markers
    return tf.where(tf.reduce_any(tf.equal(text[..., None], markers), axis=-1), "", text)


def _tidy(text: tf.Tensor, column: Column) -> tf.Tensor:
    text = tf.strings.regex_replace(_trim(text), *tidying.ADDED_ZEROS[column.tidying])
    if column.tidying > 1:
        scientific = tf.strings.regex_full_match(text, tidying.EXACT_SCIENTIFIC)
        numbers = tf.strings.to_number(tf.where(scientific, text, "0.5"), tf.float64)
        written_out = tf.strings.as_string(tf.cast(numbers, tf.int64))
        text = tf.where(tf.equal(numbers, tf.floor(numbers)), written_out, text)
    if column.lowercase:
        for letter, lower in tidying.SPECIAL_CASES.items():
            text = tf.strings.regex_replace(text, letter, lower)
        return tf.strings.lower(text, "utf-8")
    for spelled, token in tidying.BOOLEANS.items():
        text = tf.where(tf.equal(text, spelled), token, text)
    return text


def _trim(text: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(text, f"^[{tidying.SPACES}]+|[{tidying.SPACES}]+$", "")
