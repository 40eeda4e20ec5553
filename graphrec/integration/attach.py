"""Swapping a graphrec embedding into any PyTorch model, and freezing it to a plain table."""

from collections.abc import Iterable
from typing import Any, get_args

import numpy as np
import torch
from torch import nn

from graphrec import registry
from graphrec.config import Config, ConfigSource, flat
from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged, item_sequences
from graphrec.data.vocabulary import Vocabulary, as_texts
from graphrec.errors import GraphrecError, unknown
from graphrec.integration.attached import AttachedEmbedding, Reduction, attached_in
from graphrec.integration.ties import tie, untie
from graphrec.models.resolve import configure, embedding_recipe
from graphrec.models.training_data import TrainingData
from graphrec.nn.embedding import ItemEmbedding

_SETTINGS = ("embedding", "graph", "seed")


def attach(
    model: nn.Module,
    path: str,
    sequences: Iterable[Any] | Ragged,
    embedding: str | None = None,
    *,
    padding_idx: int | None = None,
    rows: range | slice | None = None,
    reduction: Reduction = "mean",
    retrieves: bool = False,
    ids: Iterable[Any] | None = None,
    seed: int | None = None,
    config: ConfigSource = None,
) -> AttachedEmbedding:
    """Replace the `nn.Embedding` at `path`, wherever the model or an optimiser uses it.

    Args:
        model: any PyTorch module. It is changed in place.
        path: the table's dotted name, as in `model.named_modules()`.
        sequences: each user's item indices in time order, from training events only. If there are
            no events, the table cannot be used until `load_state_dict` has filled it.
        embedding: a name such as "res-gcn" or "item2vec", or a file of vectors.
        padding_idx: an index that is skipped in `sequences`, and whose vector is zero. The
            table's own is the default.
        rows: the items' rows in a table that holds several fields. `sequences` and `padding_idx`
            then count from its start.
        reduction: whether the loss is a mean or a sum over the batch.
        retrieves: take the defaults for a model that ranks the whole catalogue.
        ids: the items' raw ids, for embeddings that read a file.
        seed: fixes the graph's ties, any pretraining and the table's first values. Without one,
            those values come from PyTorch's own generator.
        config: `embedding.*` and `graph.*` settings, as for `train`. Any that the embedding
            would not use is refused.

    Returns:
        The new module, which maps [...] indices to [..., dim] vectors as the old table did.

    Example:
        >>> model = nn.ModuleDict({"item_table": nn.Embedding(4, 16)})
        >>> table = graphrec.attach(model, "item_table", [[0, 1, 2], [1, 2, 3]], "res")
        >>> model["item_table"](torch.tensor([0, 3])).shape
        torch.Size([2, 16])
    """
    table = _table_at(model, path)
    if reduction not in get_args(Reduction):
        raise unknown("reduction", reduction, get_args(Reduction))
    rows = _item_rows(rows, table.num_embeddings)
    padding_idx = _padding(padding_idx, table, rows)
    vocabulary = Vocabulary.counting(len(rows)) if ids is None else Vocabulary(as_texts(ids))
    if len(vocabulary) != len(rows):
        raise GraphrecError(f"got {len(vocabulary):,} ids for {len(rows):,} rows")
    if ids is not None and len(vocabulary.ids.unique()) < len(vocabulary):
        raise GraphrecError("ids must be distinct, one for each row")

    sequences, _ = item_sequences(sequences, len(rows), padding_idx)
    _require_unpadded(sequences)
    no_events = not len(sequences.values)
    if no_events:  # placeholder events, just to give the tables their shapes
        sequences = Ragged.from_lists([[0, len(rows) - 1]])
    settings = configure(config, embedding=embedding, seed=seed)
    if others := [key for key in flat(settings) if key.split(".")[0] not in _SETTINGS]:
        raise GraphrecError(f"attach takes embedding.*, graph.* and seed, but not {others[0]}")
    if ids is not None and not embedding_recipe(settings).files():
        raise GraphrecError(f"{settings.embedding.name} reads no file to match ids with; omit ids")
    items = _build(Interactions.of_indices(sequences, vocabulary), settings, table, retrieves)
    items.padding_idx = padding_idx
    if not table.weight.requires_grad and any(each.requires_grad for each in items.parameters()):
        raise GraphrecError(f"{path} is frozen, and {settings.embedding.name} has to be trained")

    attached = AttachedEmbedding(items, table, path, rows, reduction)
    attached.awaits_weights = no_events
    _swap_in_model(model, table, attached)
    return attached


def freeze(model: nn.Module) -> nn.Module:
    """Turn each attached table into an `nn.Embedding` with the same outputs, in place.

    The model then has the `state_dict` keys that it had before `attach`, and needs no graphrec.

    Args:
        model: a model that holds graphrec embeddings, or one such embedding alone.

    Returns:
        The same model, or for an embedding alone its `nn.Embedding`.

    Example:
        >>> torch.save(graphrec.freeze(model).state_dict(), "weights.pt")
    """
    if isinstance(model, AttachedEmbedding | ItemEmbedding):
        return model.freeze()
    frozen = {each: each.freeze().train(each.training) for each in attached_in(model)}
    for module in list(model.modules()):
        untie(module, frozen)
    if not frozen and not any(isinstance(each, ItemEmbedding) for each in model.modules()):
        raise GraphrecError("the model holds no graphrec embedding to freeze")
    _replace(model, frozen)
    # Embeddings that the model was built with directly, without `attach`.
    own = [each for each in model.modules() if isinstance(each, ItemEmbedding)]
    _replace(model, {each: each.freeze().train(each.training) for each in own})
    return model


def _table_at(model: nn.Module, path: str) -> nn.Embedding:
    """Return the `nn.Embedding` at `path`, or raise an error if it cannot be replaced."""
    modules = dict(model.named_modules(remove_duplicate=False))
    table = modules.get(path) if path else None
    if isinstance(table, AttachedEmbedding):
        raise GraphrecError(f"{path} is attached already")
    if table is None:
        tables = [name for name, each in modules.items() if name and _is_plain(each)]
        if not tables:
            raise GraphrecError(f"{type(model).__name__} holds no nn.Embedding")
        raise unknown("table", path, tables)
    if not _is_plain(table):
        raise GraphrecError(f"{path} must be an nn.Embedding without max_norm, not {table}")
    assert isinstance(table, nn.Embedding)
    if table.scale_grad_by_freq:
        raise GraphrecError(f"{path} has scale_grad_by_freq, which an attached table cannot follow")
    return table


def _is_plain(module: nn.Module) -> bool:
    """Whether the module is an `nn.Embedding` with the standard `forward` and no `max_norm`."""
    return type(module).forward is nn.Embedding.forward and module.max_norm is None


def _item_rows(rows: range | slice | None, size: int) -> range:
    rows = rows if rows is not None else range(size)
    start, stop = rows.start or 0, size if rows.stop is None else rows.stop
    if rows.step not in (None, 1) or not 0 <= start < stop <= size:
        raise GraphrecError(f"rows must be consecutive and within the table's {size:,}, not {rows}")
    return range(start, stop)


def _padding(asked: int | None, table: nn.Embedding, rows: range) -> int | None:
    """Return the padding index, counted from `rows.start`: the one asked for, or the table's."""
    if asked is not None and not 0 <= asked < len(rows):
        raise GraphrecError(f"padding_idx {asked} is outside 0 to {len(rows) - 1}")
    if table.padding_idx is None or table.padding_idx not in rows:
        return asked
    if asked not in (None, own := table.padding_idx - rows.start):
        raise GraphrecError(f"padding_idx {asked} is not the table's own, {own}")
    return own


def _require_unpadded(sequences: Ragged) -> None:
    """Refuse sequences that look padded, since padding would neighbour nearly every item.

    They look padded if all have one length, and over a third begin or end with the same index
    twice.
    """
    if len(sequences) < 20 or np.ptp(sequences.lengths) or sequences.lengths[0] < 3:
        return
    matrix = sequences.values.reshape(len(sequences), -1)
    for outer, inner in (matrix.T[:2], matrix.T[:-3:-1]):
        doubled = np.bincount(outer[outer == inner], minlength=1)
        if doubled.max() > len(matrix) / 3:
            raise GraphrecError(f"the sequences look padded; pass padding_idx={doubled.argmax()}")


def _build(
    log: Interactions, config: Config, table: nn.Embedding, retrieves: bool
) -> ItemEmbedding:
    """Build the embedding from the log, with the width and the sparse gradients of `table`."""
    recipe = registry.embedding_recipe(config.embedding.name)
    # No dropout: like the table that it replaces, it gives an item one vector, in training too.
    required = {"dim": table.embedding_dim, "dropout": 0}
    applicable = {key: value for key, value in required.items() if key in recipe.model_fields}
    defaults = recipe.graph_settings(not retrieves)
    data = TrainingData(log, configure({"embedding": applicable, "graph": defaults}, config))
    with torch.random.fork_rng(devices=[], enabled=(seeded := "seed" in config.given)):
        if seeded:
            torch.default_generator.manual_seed(config.seed)
        items = embedding_recipe(data.config).build(data)
    asked = [key for key in config.given if key.startswith("graph.")]
    # An embedding reads `data.graph`, or else builds its own graph and has defaults for it.
    if asked and not ("graph" in vars(data) or defaults):
        name = config.embedding.name
        raise GraphrecError(f"{min(asked)} has no effect: {name} reads no interest graph")
    if items.embedding_dim != table.embedding_dim:
        widths = f"{items.embedding_dim} wide, and the model's table {table.embedding_dim}"
        raise GraphrecError(f"{config.embedding.name} is {widths}")
    for module in items.modules():
        if isinstance(module, ItemEmbedding):
            module.sparse = table.sparse
    return items


def _swap_in_model(model: nn.Module, table: nn.Embedding, attached: AttachedEmbedding) -> None:
    """Replace each table that has `table`'s weight, and re-tie other modules that share it."""
    weight, modules = table.weight, list(model.modules())
    aliases = [each for each in modules if _is_plain(each) and each.weight is weight]
    _replace(model, dict.fromkeys(aliases, attached))
    for module in set(modules) - set(aliases):
        for name, parameter in list(module.named_parameters(recurse=False, remove_duplicate=False)):
            if parameter is weight:
                tie(module, name, attached)


def _replace(model: nn.Module, replacements: dict[Any, Any]) -> None:
    for path, module in list(model.named_modules(remove_duplicate=False)):
        if module in replacements:
            model.set_submodule(path, replacements[module])
