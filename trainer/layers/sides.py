"""Which fields and numbers feed a model's two sides: the embeddings, and the wide part."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import tensorflow as tf

from schemas.errors import UserError, unknown
from schemas.format.layout import Field, Layout, Number
from trainer.config import Config


class Side(NamedTuple):
    """The fields, and the columns of `numbers`, that feed the embeddings or the wide part."""

    fields: tuple[Field, ...]
    numbers: tuple[int, ...]

    @property
    def slots(self) -> list[int]:
        return [field.slot + item for field in self.fields for item in range(field.width)]


def choose_sides(layout: Layout, config: Config, uses: Sequence[str]) -> dict[str, Side]:
    """What feeds each table. Crosses are for the wide part, unless `deep` names them.

    Histories are embedded, where a model has embeddings. Of their ages, the newest is a field.
    """
    past = {field.name for field in layout.past_fields}
    everything: list[Field | Number] = [*layout.fields, *layout.numbers]
    known = [name for one in everything for name in (one.name, one.column)]
    for key, names in ("deep", config.deep), ("wide", config.wide):
        for name in set(names or ()) - set(known):
            raise UserError(f"{key}: {unknown('feature', name, known)}")

    def side(names: Sequence[str] | None, wide: bool, numbers: bool) -> Side:
        def named(one: Field | Number) -> bool:
            if names is None:
                if one.name in past:
                    return not (wide and "embeddings" in uses)
                return wide or getattr(one, "kind", "") != "cross"
            return one.column in names or (one.name in names and one.name not in past)

        chosen = tuple(at for at, number in enumerate(layout.numbers) if numbers and named(number))
        fields = filter(named, layout.fields)
        return Side(tuple(replace(f, width=1) if f.kind == "ages" else f for f in fields), chosen)

    sides = {
        "embeddings": side(config.deep, False, config.numbers in ("plain", "embedded")),
        "wide": side(config.wide, True, config.numbers != "none"),
    }
    sides = {name: one if name in uses else Side((), ()) for name, one in sides.items()}
    if not any(sides["embeddings" if "embeddings" in uses else "wide"]):
        raise UserError(f"these settings leave {config.model} no feature to learn from")
    embedded = {field.name for field in sides["embeddings"].fields}
    for one in layout.pasts:
        if one.name in embedded and (lacking := set(one.targets) - embedded):
            raise UserError(f"deep: {one.name} needs its target, {min(lacking)}")
    return sides


def columns(tensor: tf.Tensor, chosen: Sequence[int]) -> tf.Tensor:
    """The chosen positions along axis 1."""
    if list(chosen) == list(range(tensor.shape[1])):
        return tensor
    return tf.gather(tensor, tf.constant(chosen, tf.int64), axis=1)
