import numpy as np
from harness import fuzz, ints, is_float, is_integer

REDUCTIONS = ("Sum", "Mean", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp", "Max", "Min")


@fuzz(*(f"Reduce{name}" for name in REDUCTIONS))
def test_reduce(draw):
    # Neither oracle has a log of a sum of exponentials for integers, and their mean of no integers is undefined.
    dtype = draw.dtype(where=lambda dtype: is_float(dtype) or draw.op != "ReduceLogSumExp")
    shape = draw.shape(empty=is_float(dtype) or draw.op != "ReduceMean")
    # Positive terms keep a float sum's error relative, and small factors keep a product finite.
    low, high = (0.5, 1.5) if is_float(dtype) else (1 if "Log" in draw.op else -4, 4)
    if draw.op in ("ReduceMax", "ReduceMin"):
        x = draw.tensor(dtype, shape, extremes=is_integer(dtype))
    else:
        x = draw.tensor(dtype, shape, low, high)
    axes = draw.axes(len(shape))
    attributes = draw.optional(keepdims=draw.randint(0, 1), noop_with_empty_axes=draw.randint(0, 1))
    if "axes" in draw.schema.attributes:
        case = draw.case([x], attributes | ({"axes": axes} if axes else {}))
    else:
        case = draw.case([x, ints(axes) if axes or draw.chance() else None], attributes)
    return case.distrust("ort", when=draw.op == "ReduceMean" and x.size == 0)  # Its mean of nothing is 0.


@fuzz("ArgMax", "ArgMin")
def test_arg_extreme(draw):
    shape = draw.shape(1, empty=False)
    x = draw.tensor(draw.dtype(), shape, extremes=True)
    attributes = draw.optional(
        axis=draw.axis(len(shape)), keepdims=draw.randint(0, 1), select_last_index=draw.randint(0, 1)
    )
    return draw.case([x], attributes).distrust("ort", when=np.isnan(x).any())  # It skips NaN, unless that is first.


@fuzz("CumSum", "CumProd")
def test_running_total(draw):
    dtype, shape = draw.dtype(), draw.shape(1)
    x = draw.tensor(dtype, shape, 0.5, 1.5) if is_float(dtype) else draw.tensor(dtype, shape, extremes=True)
    attributes = draw.optional(exclusive=draw.randint(0, 1), reverse=draw.randint(0, 1))
    return draw.case([x, ints(draw.axis(len(shape)), draw.dtype(1))], attributes)


@fuzz("LogCumSumExp")
def test_log_cum_sum_exp(draw):
    shape = draw.shape(1)
    x = draw.tensor(draw.dtype(), shape, -1000, 1000, extremes=draw.chance())
    return draw.case([x], draw.optional(axis=draw.axis(len(shape))))


@fuzz("TopK")
def test_top_k(draw):
    shape = draw.shape(1)
    x = draw.tensor(draw.dtype(), shape, extremes=True)
    attributes = draw.optional(axis=draw.axis(len(shape)), largest=draw.randint(0, 1))
    k = min(draw.choice([0, 1, 2, 5, 100]), shape[attributes.get("axis", -1)])
    if draw.opset < 10:
        return draw.case([x], {"k": k, **attributes}, outputs=2, tolerance=0)
    return draw.case([x, ints([k])], attributes, outputs=2, tolerance=0)
