"""Reads X into fields: for a first fit, which settles what X holds, and for a fitted model, which knows."""

from collections.abc import Mapping
from typing import Any

from pyrnn import checks
from pyrnn.data import ambiguity
from pyrnn.data.containers import is_frame, is_missing, plain
from pyrnn.data.lexicon import Lexicon
from pyrnn.data.reading import detect_inputs, read_labels, read_tokens, read_values, read_vectors
from pyrnn.data.scaling import Scaler
from pyrnn.data.tokenizers import choose_tokenizer
from pyrnn.data.tokens import Tokens
from pyrnn.data.values import Values
from pyrnn.inputs.codecs import Inputs
from pyrnn.inputs.fields import UNNAMED, Fields, label_of
from pyrnn.inputs.kinds import by_name, detect_kinds, holds_named_inputs
from pyrnn.native import Array
from pyrnn.options import Options


def read_first(X: Any, options: Options, steps: Array | None = None, usual_kind: str = "auto") -> Fields:
    """`steps` is each sample's number of targets, if there is one for each step. `usual_kind` is what "auto" means."""
    wanted = _arguments_of(options.network)
    is_named = holds_named_inputs(X) or (is_frame(X) and len(wanted) > 1) or isinstance(options.inputs, dict)
    if not is_named:
        kind = usual_kind if options.inputs == "auto" else str(options.inputs)
        kinds = {UNNAMED: detect_inputs("X", X, "inputs='tokens' or inputs='values'") if kind == "auto" else kind}
        raw = _read_field(UNNAMED, X, kinds[UNNAMED], None, options, options.tokenizer, labels_steps=steps is not None)
        if options.inputs == "auto" and isinstance(raw, Tokens):
            ambiguity.refuse_sentences_as_tokens(raw)
        elif (
            options.inputs == usual_kind == "auto" and isinstance(raw, Values) and (raw.width > 1 or steps is not None)
        ):
            ambiguity.refuse_single_steps(raw, "pass inputs='values'")
        return Fields({UNNAMED: raw}, kinds, _table_of(X))

    named = by_name(X)
    given = options.inputs if isinstance(options.inputs, dict) else dict.fromkeys(named, options.inputs)
    named = _picked(named, [*given] if isinstance(options.inputs, dict) else []) | named
    named = _picked(named, wanted) if is_frame(X) and wanted else named
    kinds = detect_kinds(named, given, steps)
    if usual_kind == "vector":
        kinds |= {
            name: "vector" for name, kind in kinds.items() if kind == "values" and given.get(name, "auto") == "auto"
        }
    tokenizer = options.tokenizer
    if tokenizer == "auto":  # one for all texts, so that they can share a vocabulary
        cells = (cell for name in named if kinds[name] == "tokens" for cell in plain(label_of(name), named[name]))
        texts = [cell for cell in cells if isinstance(cell, str)]
        tokenizer = choose_tokenizer(texts) if texts else tokenizer
    read = {
        name: _read_field(name, named[name], kinds[name], None, options, tokenizer, steps is not None) for name in named
    }
    fields = Fields(read, kinds, _table_of(X))
    return fields.led_by(fields.sequences()[0]) if fields.sequences() else fields


def read_known(X: Any, inputs: Inputs, options: Options, labels_steps: bool = False, pieces: bool = False) -> Fields:
    """With `pieces`, the sequences are parts of longer ones, as in a stream."""
    if UNNAMED in inputs.kinds and isinstance(X, Mapping):
        raise TypeError("X is a dict, but the model was fitted on one input with no name; pass that input itself")
    named = {UNNAMED: X} if UNNAMED in inputs.kinds else _picked(by_name(X), list(inputs.kinds))
    raw = {
        name: _read_field(name, named[name], kind, inputs.codecs[name], options, None, labels_steps, pieces)
        for name, kind in inputs.kinds.items()
    }
    fields = Fields(raw, inputs.kinds)
    for first, *others in inputs.groups:
        for name in others:
            if (differs := raw[name].lengths != raw[first].lengths).any():
                i = int(differs.argmax())
                raise ValueError(
                    f"{label_of(first)}[{i}] has {raw[first].lengths[i]} steps and {label_of(name)}[{i}] has "
                    f"{raw[name].lengths[i]}, but they are read side by side, because their lengths were equal in fit"
                )
    return fields


def _read_field(
    name: str,
    value: Any,
    kind: str,
    codec: Any,
    options: Options,
    tokenizer: str | None,
    labels_steps: bool,
    pieces: bool = False,
) -> Tokens | Values:
    label, allows_gaps = label_of(name), options.missing == "indicate"
    if kind == "category":
        return read_labels(label, value, gaps=allows_gaps).cleaned()
    if kind == "vector":
        return read_vectors(label, value, codec and codec.columns)
    if kind == "values":
        return _read_values(label, value, codec, pieces)
    if allows_gaps and any(isinstance(cell, str) for cell in plain(label, value)):
        value = ["" if is_missing(cell) else cell for cell in plain(label, value)]
    return _read_tokens(label, value, codec, tokenizer, labels_steps, pieces)


def _read_values(label: str, value: Any, scaler: Scaler | None, pieces: bool) -> Values:
    if scaler is None:
        return read_values(label, value, categories=True)
    values = read_values(label, value, scaler.columns, categories=scaler.category_columns)
    if scaler.saw_sequences and scaler.width == 1 and not (values.shape or pieces) and len(values) > 1:
        ambiguity.refuse_single_steps(values, f"give {label} the shape (samples, 1, 1)")
    return values


def _read_tokens(
    label: str, value: Any, lexicon: Lexicon | None, tokenizer: str | None, labels_steps: bool, pieces: bool
) -> Tokens:
    tokenizer, columns = (lexicon.tokenizer, lexicon.columns) if lexicon else (tokenizer, None)
    # Rows of one str each are a column of texts, unless the model takes only tokens or would label single ones.
    texts = ambiguity.column_of_texts(label, value) if tokenizer and not pieces else None
    value = texts if texts and (not labels_steps or ambiguity.has_several_words(texts)) else value
    tokens = read_tokens(label, value, tokenizer, columns=columns, lines=not pieces).complete("token")
    tokens = tokens if lexicon and lexicon.exact else tokens.cleaned()
    if lexicon:
        lexicon.check_same_kind(tokens)
    return tokens


def _picked(named: dict[str, Any], names: list[str]) -> dict[str, Any]:
    if absent := [name for name in names if name not in named]:
        raise ValueError(f"X lacks the input {absent[0]!r}: the model takes {names}, and X has {list(named)}; add it")
    return {name: named[name] for name in names}


def _arguments_of(network: Any) -> list[str]:
    """The names that a user's network must be given sizes for."""
    arguments = checks.signature_of(network).parameters.values() if network else ()
    if any(argument.kind is argument.VAR_KEYWORD for argument in arguments):
        return []
    return [a.name for a in arguments if a.default is a.empty and a.kind is not a.VAR_POSITIONAL]


def _table_of(X: Any) -> dict[str, Any]:
    table: dict[str, Any] = {"count": int(X.shape[1])} if len(getattr(X, "shape", ())) > 1 else {}
    if is_frame(X) and all(isinstance(name, str) for name in X.columns):
        table["names"] = list(X.columns)
    return table
