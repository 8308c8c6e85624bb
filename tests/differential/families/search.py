"""The searches, on small models whose logits depend on all their inputs and on every cached token."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from differential.families.control import Body
from differential.generators import generates

GPT2, T5, WHISPER = range(3)
LONGEST = 12
MEL_BINS = 3


def normal(d, shape, scale=1.0):
    """Without ties, which the engines' rounding would break differently."""
    return np.random.default_rng(d.getrandbits(32)).normal(0, scale, shape).astype(np.float32)


class Subgraph(Body):
    """Its hidden states are [rows, heads, length, size]."""

    def __init__(self, model, name):
        super().__init__(model.d, name, model.outer)
        self.model = model

    def value(self, array):
        """ORT fails unless a node's subgraphs all capture the same values, so they capture only the words."""
        tensor = numpy_helper.from_array(np.asarray(array), self.name())
        self.graph.initializer.append(tensor)
        return tensor.name

    def takes(self, name, shape, element=TensorProto.FLOAT):
        self.graph.input.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def takes_integers(self, name, *shape):
        return self.takes(name, shape, TensorProto.INT32)

    def returns(self, name, value, shape):
        self.graph.node.append(helper.make_node("Identity", [value], [name]))
        self.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))

    def weights(self, *shape, scale=1.0):
        return self.value(normal(self.d, shape, scale))

    def list(self, *numbers):
        return self.node("Constant", value_ints=numbers)

    def embedding(self, ids, table="words"):
        return self.node("Transpose", self.node("Gather", table, ids), perm=[0, 2, 1, 3])

    def mixed(self, x, other, axis=-2):
        """`x` after it has seen a sum over the other's length."""
        total = self.node("ReduceSum", other, self.list(axis))
        return self.node("Add", x, self.node("Sin", self.node("Mul", total, self.weights(1, scale=0.5))))

    def seeing(self, x, integers):
        """`x` after it has seen a matrix of integers, and their order."""
        sums = self.node("CumSum", self.node("Cast", integers, to=TensorProto.FLOAT), self.value(np.int64(1)))
        return self.mixed(x, self.node("Unsqueeze", sums, self.list(1, 3)))

    def updated(self, past, fresh, used):
        """The present, and the part of it that counts. `used` is the past's length in a shared buffer."""
        if not used:
            return (self.node("Concat", past, fresh, axis=-2),) * 2
        start = self.node("Cast", used, to=TensorProto.INT64)
        end = self.node("Add", start, self.node("Shape", fresh, start=-2, end=-1))
        steps = self.node(
            "Range", self.node("Squeeze", start), self.node("Squeeze", end), self.value(np.int64(1))
        )
        places = self.node("Expand", self.node("Unsqueeze", steps, self.list(1)), self.node("Shape", fresh))
        present = self.node("ScatterElements", past, places, fresh, axis=-2)
        return present, self.node("Slice", present, self.list(0), end, self.list(-2))

    def returns_logits(self, x):
        model = self.model
        joined = self.node("Reshape", self.node("Transpose", x, perm=[0, 2, 1, 3]), self.list(0, 0, -1))
        head = self.weights(model.heads * model.size, model.logits, scale=0.5)
        bias = np.zeros(model.logits, np.float32)
        bias[model.end] = model.haste
        logits = self.node("Add", self.node("MatMul", self.node("Sin", joined), head), self.value(bias))
        self.returns("logits", logits, ["rows", "length", model.logits])


class Model:
    """The subgraphs and the inputs that all searches share."""

    def __init__(self, d, kind, shares_buffers, widest=9, padded=0.0):
        self.d, self.kind, self.shares_buffers = d, kind, shares_buffers
        self.heads, self.size, self.layers = d.pick(1, 2), d.pick(2, 3), d.pick(1, 2)
        self.vocabulary = d.pick(3, 6, widest, 40)
        self.end, self.pad = d.randrange(self.vocabulary), d.randrange(self.vocabulary)
        self.haste = d.pick(-2, 0, 1, 2)
        self.batch = d.pick(1, 1, 2, 3)
        self.prompt = self.tokens(d.pick(1, 2, 4))
        self.outer = {"words": normal(d, [self.vocabulary, self.heads, self.size])}
        self.attributes = {
            "model_type": kind,
            "eos_token_id": self.end,
            "pad_token_id": self.pad,
            "no_repeat_ngram_size": d.pick(0, 0, 1, 2, 3),
            "vocab_size": d.pick(None, self.vocabulary),
        }
        self.logits = self.vocabulary + 2 * (self.attributes["vocab_size"] is not None and d.chance(padded))
        if kind == GPT2:
            self.attributes["decoder"] = self.gpt2("decoder")
            self.attributes["init_decoder"] = self.gpt2("first") if d.chance(0.3) else None
        else:
            decodes = kind == WHISPER or d.chance()
            self.attributes["encoder"] = self.encoder(decodes)
            self.attributes["decoder"] = self.decoder(decodes and d.chance())
            self.attributes["decoder_start_token_id"] = d.randrange(self.vocabulary)

    def tokens(self, length):
        return self.d.tensor(np.int32, [self.batch, length], 0, self.vocabulary - 1)

    def cache(self, length):
        return ["rows", self.heads, length, self.size]

    def cache_names(self, tense, *kinds):
        layers = range(self.layers)
        return [f"{tense}_{part}_{kind}_{i}" for kind in kinds for i in layers for part in ("key", "value")]

    def gpt2(self, name):
        g = Subgraph(self, name)
        x = g.embedding(g.takes_integers("input_ids", "rows", "length"))
        x = g.node(
            "Add",
            x,
            g.embedding(
                g.takes_integers("position_ids", "rows", "length"), g.weights(LONGEST, self.heads, self.size)
            ),
        )
        x = g.seeing(x, g.takes_integers("attention_mask", "rows", "total"))
        pasts = [g.takes(f"past_{i}", [2, *self.cache("past")]) for i in range(self.layers)]
        used = self.shares_buffers and g.takes_integers("past_sequence_length", 1)
        presents = []
        for past in pasts:
            present, valid = g.updated(past, g.node("Sin", g.node("Mul", x, g.weights(2, 1, 1, 1, 1))), used)
            x = g.mixed(x, g.node("ReduceSum", valid, g.list(0), keepdims=0))
            presents.append(present)
        g.returns_logits(x)
        for i, present in enumerate(presents):
            g.returns(f"present_{i}", present, [2, *self.cache("present")])
        return g.graph

    def encoder(self, decodes):
        g = Subgraph(self, "encoder")
        if self.kind == T5:
            heard = g.embedding(g.takes_integers("encoder_input_ids", "rows", "heard"))
            heard = g.seeing(heard, g.takes_integers("encoder_attention_mask", "rows", "heard"))
        else:
            features = g.takes("encoder_input_ids", ["rows", MEL_BINS, "heard"])
            frames = g.node("Unsqueeze", g.node("Transpose", features, perm=[0, 2, 1]), g.list(1))
            heard = g.node("MatMul", frames, g.weights(self.heads, MEL_BINS, self.size))
        if decodes:
            x = g.mixed(g.embedding(g.takes_integers("decoder_input_ids", "rows", "length")), heard)
            g.returns_logits(x)
            g.returns(
                "encoder_hidden_states",
                g.node("ReduceSum", heard, g.list(1), keepdims=0),
                ["rows", "heard", self.size],
            )
            for name in self.cache_names("present", "self"):
                g.returns(name, g.node("Mul", x, g.weights(1)), self.cache("length"))
        for name in self.cache_names("present", "cross"):
            g.returns(name, g.node("Mul", heard, g.weights(1)), self.cache("heard"))
        return g.graph

    def decoder(self, takes_states):
        g, takes_all = Subgraph(self, "decoder"), self.d.chance(0.25)
        ids = g.takes_integers("input_ids", "rows", "length" if takes_all else 1)
        x = g.embedding(g.node("Slice", ids, g.list(-1), g.list(LONGEST), g.list(1)))
        x = g.seeing(x, ids)
        if self.kind == T5 and self.d.chance(0.3):
            x = g.seeing(x, g.takes_integers("encoder_input_ids", "rows", "heard"))
        if self.kind == T5:
            x = g.seeing(x, g.takes_integers("encoder_attention_mask", "rows", "heard"))
        if takes_states:
            states = g.takes("encoder_hidden_states", ["rows", "heard", self.size])
            if self.kind == T5:  # for Whisper, ORT passes on only their shape
                x = g.mixed(x, g.node("Unsqueeze", states, g.list(1)))
        pasts = [g.takes(name, self.cache("past")) for name in self.cache_names("past", "self")]
        for name in self.cache_names("past", "cross"):
            x = g.mixed(x, g.takes(name, self.cache("heard")))
        used = self.shares_buffers and g.takes_integers("past_sequence_length", 1)
        presents = []
        for past in pasts:
            present, valid = g.updated(past, g.node("Sin", x), used)
            x = g.mixed(x, valid)
            presents.append(present)
        g.returns_logits(x)
        for name, present in zip(self.cache_names("present", "self"), presents, strict=True):
            g.returns(name, present, self.cache("present"))
        return g.graph

    def lengths(self, prompt):
        """max_length and min_length."""
        longest = self.d.randint(prompt + 1, LONGEST)
        return np.int32([longest]), np.int32([self.d.pick(0, self.d.randrange(longest), longest - 1)])

    def maybe(self, value, probability=0.5):
        return value if self.d.chance(probability) else None

    def real(self, *choices):
        return self.maybe(self.d.array("T", [self.d.choice(choices)]))

    def masks(self):
        """vocab_mask, prefix_vocab_mask and attention_mask."""
        shapes = [self.vocabulary], [self.batch, self.vocabulary], self.prompt.shape
        return [self.maybe(self.d.tensor(np.int32, shape, 0, 2), 0.3) for shape in shapes]

    def case(self, inputs, outputs, **attributes):
        scores = helper.make_tensor_type_proto(self.d.element_type("T"), None)
        types = {0: helper.make_tensor_type_proto(TensorProto.INT32, None)} | dict.fromkeys(
            range(1, 5), scores
        )
        settings = {"outer": self.outer, "output_types": types, "atol": 1e-4}
        return self.d.case(inputs, outputs, settings, **self.attributes, **attributes)


@generates("com.microsoft::BeamSearch", "com.microsoft::WhisperBeamSearch")
def beam_search(d):
    is_whisper = d.has("temperature")
    d.types["T"] = d.types["T"] if d.chance(0.2) else "tensor(float)"
    kind = WHISPER if is_whisper else d.pick(GPT2, GPT2, T5, T5, WHISPER)
    model = Model(d, kind, d.chance(0.1), 70 if is_whisper else 9, padded=0.06)
    first, forced, masks, tokens = model.prompt, None, model.masks(), {}
    if model.kind == WHISPER:
        first, forced = d.tensor(np.float32, [model.batch, MEL_BINS, d.pick(1, 4)], -1, 1), model.maybe(first)
        masks[2] = None
    prompt = model.prompt.shape[1] if model.kind == GPT2 or forced is not None else 1
    beams = d.pick(1, 2, 2, 3, 4)
    inputs = [first, *model.lengths(prompt), np.int32([beams]), np.int32([d.randint(1, beams)])]
    inputs += [d.array("T", [d.pick(0, 0.5, 1, 2, -1)]), model.real(0.5, 1, 1.25), *masks, forced]
    if is_whisper:
        inputs += [model.maybe(np.int32([d.pick(0, 1, 1, 2)]), 0.8), None, model.maybe(model.tokens(2), 0.1)]
        inputs.append(model.real(0, 0.5, 1, 1.5))
        names = "translate", "transcribe", "start_of_lm", "no_speech", "no_timestamps"
        tokens = {f"{name}_token_id": d.randrange(model.vocabulary) for name in names}
        tokens["beginning_timestamp_token_id"] = d.randint(1, min(model.vocabulary - 1, d.pick(12, 70)))
    return model.case(inputs, d.pick(1, 2, 2, 3), early_stopping=d.flag(), **tokens)


@generates("com.microsoft::GreedySearch", "com.microsoft::Sampling")
def greedy_search(d):
    model = Model(d, GPT2, d.chance(0.2), padded=0.06)
    presence = d.tensor(np.int32, [model.batch, model.vocabulary], 0, 1)
    inputs = [model.prompt, *model.lengths(model.prompt.shape[1]), model.real(0.5, 1, 1.25), *model.masks()]
    inputs += [
        model.maybe(presence, 0.2),
        model.maybe(np.int32([d.pick(0, 2**31 - 1, d.getrandbits(31))]), 0.8),
    ]
    return model.case(
        inputs,
        1,
        temperature=d.pick(0.0, 0.5, 1.0, 2.0),
        top_p=d.pick(0.0, 0.3, 0.77, 0.9, 1.0),
        filter_value=d.pick(None, -np.inf, -2.0),
        min_tokens_to_keep=d.pick(0, 1, 1, 2),
        presence_penalty=d.pick(0.0, 0.5),
        custom=d.flag(),
    )


@generates("com.microsoft::NGramRepeatBlock")
def ngram_repeat_block(d):
    batch, vocabulary = d.size(), d.size(empty=False)
    tokens = d.tensor("input_ids", [batch, d.pick(0, 1, 2, 5, 9, 30)], 0, vocabulary - 1)
    return d.case(
        [tokens, d.tensor("scores", [batch, vocabulary], edge=True)], ngram_size=d.pick(1, 2, 2, 3, 4)
    )
