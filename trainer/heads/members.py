"""One prediction and one loss from an ensemble's members, and from a model's branches."""

from collections.abc import Sequence

import tensorflow as tf

from trainer.heads.head import Head

Outputs = list[list[tf.Tensor]]  # For each member, the logits of each of its branches: [batch].


def mean_logit(logits: Sequence[tf.Tensor]) -> tf.Tensor:
    """The logit of the mean probability, which stays calibrated if each of them is."""
    if len(logits) == 1:
        return logits[0]
    stacked = tf.stack(logits)
    clicks, others = (tf.reduce_logsumexp(-tf.nn.softplus(one), 0) for one in (-stacked, stacked))
    return clicks - others


def prediction(outputs: Outputs) -> tf.Tensor:
    return mean_logit([mean_logit(branches) for branches in outputs])


def losses(
    head: Head, outputs: Outputs, targets: dict[str, tf.Tensor], teaching: float
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each row's log loss, and what training minimises for it, which is a sum over the members.

    With `teaching`, that share of each label is the members' mean prediction. A branch that does
    worse than its member also learns on its own, by that margin (FCN's Tri-BCE loss).
    """
    mean = prediction(outputs)
    shown = head.row_losses(mean, targets)
    if len(outputs) == len(outputs[0]) == 1:
        return shown, shown
    taught = tf.stop_gradient(head.expected_labels(mean))[:, None]
    targets = targets | {"label": (1 - teaching) * targets["label"] + teaching * taught}
    terms = []
    for branches in outputs:
        terms.append(joint := head.row_losses(mean_logit(branches), targets))
        for own in (head.row_losses(one, targets) for one in branches if len(branches) > 1):
            terms.append(tf.stop_gradient(tf.nn.relu(tf.reduce_mean(own - joint))) * own)
    return shown, tf.add_n(terms)
