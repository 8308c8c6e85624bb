"""Lissom against ONNX Runtime (ORT), on generated nodes of every operator that both have.

`catalog` lists the operators, versions and types that ORT's CPU provider runs. For each, a generator in
`families/` draws a node, `mutations` may spoil it as exporters do, and `trial` has both engines run it.
Where ORT answers, Lissom must give that answer, unless `ort_bugs` lists the case. A small difference is
excused only if ORT's own answer moves as far when the inputs change in their last place.

    python -m differential --operators 'Conv|.*Pool' --cases 300    # with tests/ on the PYTHONPATH
    python -m differential --operators Conv --seed 1234 --cases 1   # a finding again

To add a family, write a module in `families/`, which is found by itself:

    @generates("Gather")  # or several, and "com.microsoft::Gelu" for other domains
    def gather(d):
        data = d.tensor("data", d.shape(low=1), edge=True)
        axis = d.axis(data.ndim)
        return d.case([data, d.indices("indices", d.shape(), data.shape[axis])], axis=axis)

`d` is a `Draw`, which has already chosen the opset and the types. A generator aims at valid nodes with all
their optional parts, and goes to the edges: empty tensors, rank 0, windows beyond the input. The mutations
omit and repeat parts, and choose which inputs are constants. An operator fails its test if ORT refuses
most of what its generator draws.
"""
