"""Functions, activations, arithmetic and logic."""

from differential.generators import generates


@generates(
    "Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Cos Cosh Elu Erf Exp Floor",
    "HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log Mish Neg Not Reciprocal Relu Round Selu",
    "Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh",
)
def unary(d):
    attributes = {
        name: d.pick(0.5, 1.0, 2.0, 0.25, -0.5, 0.0) if rule.type.name == "FLOAT" else d.flag()
        for name, rule in sorted(d.schema.attributes.items())
        if rule.type.name in ("FLOAT", "INT")
    }
    x = d.tensor(d.schema.inputs[0].name, d.shape(), edge=True)
    return d.case([x], approximate=d.pick("none", "tanh"), **attributes)
