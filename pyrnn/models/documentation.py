"""What each option means, written once. `documented` puts a model's own into its docstring."""

import dataclasses
import textwrap
from typing import Any

OPTIONS = {
    "task": '"classification" (labels or tokens), "multilabel" (not for models that write) or "regression".',
    "horizon": "How many steps ahead to forecast.",
    "window": 'How many past steps a forecast reads, or "auto" to choose from the horizon, the season and the data.',
    "quantiles": "Numbers between 0 and 1, to predict those quantiles of a number; or None. `predict` then has one "
    "more axis, with a value for each.",
    "target": "The column or columns to forecast. The others are then inputs, of which only the past is known.",
    "known": "The columns whose future is known too, such as planned promotions.",
    "id_column": 'For a long frame, the column that names each row\'s series. "unique_id" needs no naming.',
    "time_column": 'The column of dates or step numbers. "ds" needs no naming.',
    "ensemble_size": "How many networks are trained and averaged. The time grows with it.",
    "network": "Your own layers in place of the default ones: a subclass of `nn.Module`, which is called with each "
    "input's size. Its `forward` is called with each input's tensor, and returns features for the head. The options "
    "that shape the default layers, dropout among them, then do nothing.",
    "loss": 'For numbers, "mse", "mae" or "huber" (squared up to one deviation, and linear beyond), taken on the '
    "scaled targets. For any task, a function `(outputs, targets)` "
    "that returns a tensor of one number: the mean over the targets. It gets the logits or the scaled outputs as a "
    "tensor, and class numbers or scaled targets as an array, or as a list of arrays for sequences.",
    "inputs": 'What X holds: "tokens", "values" (sequences of numbers), "vector" (numbers, once for each sample), '
    '"category" (a token, once for each sample) or "auto". For named inputs, a dict of those.',
    "missing": '"error" refuses NaN in X. "indicate" reads it as the mean, and tells the network that it is missing.',
    "tokenizer": 'How to split a str: into "words" or "chars", or "auto" to choose by the share of spaces.',
    "target_tokenizer": "The same for y.",
    "max_vocabulary": "Keep only this many of the most frequent tokens, or None for all.",
    "subwords": "Whether a token's vector also sums those of its parts, so that a new word still means something.",
    "embeddings": "Pretrained word vectors, read beside the model's own: the path of a GloVe or word2vec text file, "
    "which may end in .gz, or a mapping of words to vectors. The model keeps them all, and saves them.",
    "tune_embeddings": "Whether training also changes the pretrained vectors.",
    "label_smoothing": "The share of each target's probability that training spreads over all tokens.",
    "embedding_size": "The size of a token's vector.",
    "stride": 'How many frames make one step of the network. "auto" takes up to 8, as the transcripts leave room.',
    "augment": "Whether training stretches the frames at random; and if they form a picture, warps and masks them.",
    "cell": '"lstm", "gru" or "rnn" (Elman); or "mingru" or "mamba", which come in residual blocks, and have no '
    'recurrent product to drop from. `ManyToOne` also has "reservoir", a bank of fixed filters with a ridge '
    'head, for series of numbers; and "auto", an LSTM with or without a reservoir, or a reservoir alone, as the '
    "training data shows best. Setting an option that shapes the LSTM or its training makes it the LSTM alone.",
    "activation": 'For `cell="rnn"`: "tanh", "relu", "sigmoid" or "identity".',
    "hidden_size": "The units of each layer and direction.",
    "num_layers": "How many recurrent layers are stacked.",
    "layer_norm": "Whether an LSTM or a GRU normalises its products.",
    "bidirectional": 'Whether the layers also read from the end. `ManyToMany`\'s "auto" does so for tokens, but not '
    "for numbers, so that a forecast at each step never sees its own future.",
    "pooling": 'How a sequence becomes one row: the "max" or "mean" of the outputs, or each direction\'s "last" state.',
    "attention_scale": 'A factor on the keys of attention. "auto" is 1 / sqrt(hidden_size) for words, and otherwise 1.',
    "attention": "Whether the decoder attends over the encoder's outputs.",
    "length_penalty": "A beam ranks outputs by log-probability / (tokens + 1) ** length_penalty.",
    "crf": 'Whether a conditional random field chooses each sample\'s labels together. "auto" does so if they are BIO, '
    "BIOES or BILOU tags, and then only legal sequences come out. A function as `loss` takes the CRF's place: "
    '"auto" is then off, and True is an error.',
    "precision": '"float32", "float64" or "bfloat16". For "int8", fit and then call `with_precision`.',
    "dropout": "The share that training drops of the embeddings, between layers and before the head. For "
    'ManyToMany, "auto" is 0.5 if it reads tokens and 0.3 otherwise.',
    "recurrent_dropout": "The same for the state that enters the recurrent product, with one mask for all steps.",
    "class_weight": 'A weight for each label, as a dict; "balanced"; or None.',
    "epochs": 'Passes over the data. "auto" gives small sets more and large ones fewer, and calibrates the result.',
    "max_time": "A limit in seconds, or None. The learning rate then follows the clock if it must.",
    "validation_fraction": "The share of the data to set aside for choosing the best epoch, or None.",
    "batch_size": "Samples for each update.",
    "bptt": "Train on this many steps at a time, with the state carried on; or None for whole sequences. "
    '`ManyToMany`\'s "auto" cuts only sequences of over 4,096 steps, into pieces of about 512.',
    "optimizer": '"adam", "muon" (with Adam for all but the inner matrices), "sgd" (with momentum 0.9) or "rmsprop".',
    "learning_rate": "The largest that the schedule reaches.",
    "schedule": '"linear", which falls to zero, or "constant".',
    "weight_decay": "Shrinks each weight by this times the learning rate at every update.",
    "clip_norm": "The limit on the norm of all gradients together, or None.",
    "random_state": "Seeds the first weights, the order of the samples and dropout.",
    "verbose": "Whether to show progress: a bar in a terminal or notebook, and plain lines in a log.",
}


def documented[ClassT: type[Any]](model: ClassT) -> ClassT:
    """Puts an "Args" section before the docstring's "Example"."""
    names = {field.name for field in dataclasses.fields(model) if field.init}
    entries = [
        textwrap.fill(f"{name}: {OPTIONS[name]}", 116, initial_indent=" " * 8, subsequent_indent=" " * 12)
        for name in sorted(names, key=list(OPTIONS).index)
    ]
    introduction, heading, example = (model.__doc__ or "").partition("Example:")
    arguments = textwrap.dedent("    Args:\n" + "\n".join(entries))
    model.__doc__ = f"{introduction.rstrip()}\n\n{arguments}\n\n{heading}{example}"
    return model
