"""One prediction and one loss from an ensemble's members, and from a model's branches."""

from collections.abc import Sequence

import tensorflow as tf

from trainer.heads.head import Head

Outputs = list[list[tf.Tensor]]  # For each member, the logits of each branch: [batch, labels].


def mean_logits(head: Head, logits: Sequence[tf.Tensor]) -> tf.Tensor:
    """The logits of the mean probability or number, which stays calibrated if each of them is."""
    if len(logits) == 1:
        return logits[0]
    stacked = tf.stack(logits)
    clicks, others = (tf.reduce_logsumexp(-tf.nn.softplus(one), 0) for one in (-stacked, stacked))
    return tf.where(list(head.binary), clicks - others, tf.reduce_mean(stacked, 0))


def prediction(head: Head, outputs: Outputs) -> tf.Tensor:
    return mean_logits(head, [mean_logits(head, branches) for branches in outputs])


def losses(
    head: Head, outputs: Outputs, targets: dict[str, tf.Tensor], teaching: float
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each row's loss, and what training minimises for it, which is a sum over the members.

    With `teaching`, that share of each label is the members' mean prediction. A branch that does
    worse than its member also learns on its own, by that margin (FCN's Tri-BCE loss).
    """
    mean, weights = prediction(head, outputs), head.row_weights(targets)
    shown = weights * head.row_losses(mean, targets["label"])
    if len(outputs) == len(outputs[0]) == 1:
        return shown, shown
    taught = tf.stop_gradient(head.expected_labels(mean))
    labels = (1 - teaching) * targets["label"] + teaching * taught
    terms = []
    for branches in outputs:
        terms.append(joint := weights * head.row_losses(mean_logits(head, branches), labels))
        for own in (weights * head.row_losses(one, labels) for one in branches if branches[1:]):
            terms.append(tf.stop_gradient(tf.nn.relu(tf.reduce_mean(own - joint))) * own)
    return shown, tf.add_n(terms)
